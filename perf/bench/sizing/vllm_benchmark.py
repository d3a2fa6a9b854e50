"""Runs vLLM's own benchmark with the given arguments. The `vllm` command of the test build does not start."""

from vllm.benchmarks import serve  # type: ignore[import-not-found]
from vllm.utils.argparse_utils import FlexibleArgumentParser  # type: ignore[import-not-found]

parser = FlexibleArgumentParser()
serve.add_cli_args(parser)
serve.main(parser.parse_args())
