from skyfauna.cli.main import main

main()
