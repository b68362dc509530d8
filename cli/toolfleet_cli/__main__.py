from toolfleet_cli.main import main

main()
