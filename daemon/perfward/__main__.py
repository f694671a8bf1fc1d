from perfward.cli.main import main

main()
