from bot.running.main import main

main()
