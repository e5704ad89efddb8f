"""The statuses of a trade whose barrier has been hit, as the `status` column shows them."""

KNOCKED_IN, KNOCKED_OUT, TOUCHED = "knocked_in", "knocked_out", "touched"
REDEEMED = "redeemed"  # a TARF that has reached its target
KNOCKED = (KNOCKED_IN, KNOCKED_OUT, TOUCHED)
