"""Windows and prices, from the data that genai-prices ships."""

from contextlib import suppress
from typing import TYPE_CHECKING

from wellread.llm.address import Address
from wellread.llm.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

Listing = tuple["Provider", "ModelInfo"]


def look_up(address: Address) -> Listing | None:
    if address.provider == "ollama":  # its window is the server's setting, whatever the model could take
        return None
    from genai_prices.data_snapshot import get_snapshot

    # A gateway's address is unknown, but it usually serves a maker's model under the maker's name.
    for provider, url in ((None, address.server), (address.provider, None)):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(address.model, None, provider, url)
    return None


def listed_cost(listing: Listing, usage: Usage, cache_writes: int) -> float:
    import genai_prices

    provider, model = listing
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=cache_writes,
        output_tokens=usage.output_tokens,
    )
    return float(model.calc_price(counts, provider).total_price)


def cost_at(price: tuple[float, ...], usage: Usage) -> float:
    for_input, for_output, for_cached = (*price, price[0])[:3]
    fresh = usage.input_tokens - usage.cached_tokens
    return (fresh * for_input + usage.cached_tokens * for_cached + usage.output_tokens * for_output) / 1e6
