from ecoclaw_bench.cli import main

main()
