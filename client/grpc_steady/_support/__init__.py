"""What every layer may use: grpcio's private names, the clock, timers, durations, forks and logging."""
