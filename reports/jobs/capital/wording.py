"""The words that the command, the page and the workbook of `mrisk capital` share."""

from collections.abc import Mapping
from typing import Any

from reports.wording import as_heading, in_words

OUT_OF_SCOPE = {
    "Credit spread risk": "No bond, credit derivative or securitisation is in these figures.",
    "Equity risk": "No share or fund is in these figures.",
    "Default risk": "The default risk charge is for issuers' defaults, and FX and commodity trades have no issuer.",
    "Internal models": "FRTB's expected shortfall and its non-modellable risk factors are not computed.",
}
WORDS = {"girr": "rates", "add_on": "risk add-on", "rwa": "RWA"}
CHOICES = {
    "root_two": "Weights of liquid currencies divided by the square root of two",
    "root_two_on_inflation_and_basis": "Weights of inflation and basis divided too",
    "girr_correlations": "Correlations between rates' tenors",
    "curvature_correlations": "Curvature's correlations in the low and high scenarios",
    "commodity_spot_tenor": "Commodity tenor of 0",
    "exempts_listed_exotics": "Listed trades on exotic underlyings free of the add-on",
    "basis_from_forward_points": "Basis delta on curves that forward points imply",
    "divide_cross_curvature": "Curvature of crosses divided by 1.5",
    "linear_trades_in_curvature": "Linear trades in curvature",
    "americans_have_residual_risk": "Add-on for American options",
    "back_to_back": "Back-to-back pairs free of the add-on",
    "listed_tag": "Tag that marks listed trades",
    "buckets": "Buckets given in the config",
    "same_commodity": "Names that are one commodity",
}


def label(*names: str) -> str:
    """Column names or values as a heading: "Rates delta" for girr and delta."""
    return as_heading(" ".join(WORDS.get(name, in_words(name)) for name in names))


def choices_in_words(manifest: Mapping[str, Any]) -> dict[str, str]:
    """Each interpretation of the rules that the figures rest on, with the name of its setting."""

    def shown(choice: Any) -> str:
        if isinstance(choice, bool):
            return "yes" if choice else "no"
        if isinstance(choice, dict):
            choice = ", ".join(f"{key}: {value}" for key, value in choice.items())
        return choice or "none"

    choices = {f"{words} ({key})": shown(manifest["choices"][key]) for key, words in CHOICES.items()}
    smile = manifest["settings"].get("smile")
    return {"Rules (rules)": manifest["rules"], **choices} | ({"Smile under shocks (smile)": smile} if smile else {})
