"""Compare each trade's value and Greeks with a vendor's, and find the cause of each break. Start at `diagnosis.py`.

input cause    The vendor priced the trade differently, as on yesterday's spot. All its figures change.
quoting cause  The vendor has our price and states one measure differently, as a premium-adjusted delta.
slot           What a cause changes, such as the spot or the sign. Two causes with the same slot cannot both hold.
evidence       log(difference before the cause / difference after it): the log odds against a match by chance.
burden         The evidence that a cause needs to be named.
fit            A figure, and a combination of causes that closes its break.
clash          A figure that agrees with ours, and would not under the cause.
rule           A cause that holds for a whole group of trades. Our figures are restated under it.
"""
