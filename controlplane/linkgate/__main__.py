from linkgate.cli import main

main()
