from tensorve.cli import main

main()
