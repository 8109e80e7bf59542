from ecoclaw.cli import main

main()
