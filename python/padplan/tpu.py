"""tpu-inference's padding functions, with its names, arguments and results.

Where its functions raise, never return or give no rung, these raise a `padplan.PadplanError`.
"""

from padplan._native import (
    get_padded_num_reqs_with_upper_limit,
    get_padded_token_len,
    get_req_paddings,
    get_token_paddings,
)

__all__ = [
    "get_padded_num_reqs_with_upper_limit",
    "get_padded_token_len",
    "get_req_paddings",
    "get_token_paddings",
]
