"""Runs the rows named on the command line, or all, and prints them as a table. Start it with bench/run."""

import sys

from bench.speed import consulting, crowds, folders, harnesses, messaging, processes, round_trip, scale, workers

ROWS = {
    "round_trip": round_trip.round_trip,
    "latency": messaging.latency,
    "throughput": messaging.throughput,
    "harnesses": harnesses.added_time,
    "start": workers.start,
    "worktree": workers.worktree,
    "consulting": consulting.consultations,
    "processes": processes.whole_processes,
    "cold": processes.cold_start,
    "idle": scale.idle,
    "history": scale.history,
    "transcripts": scale.transcripts,
    "sessions": crowds.sessions,
    "waits": crowds.waits,
    "parked": crowds.parked,
    "frozen": crowds.frozen_peer,
    "folders": folders.project_folders,
}


def main(names):
    if unknown := set(names) - ROWS.keys():
        sys.exit(f"no such row: {', '.join(unknown)}. The rows are: {', '.join(ROWS)}")
    print("| What | Measured | Result | Target | Met |\n|---|---|---|---|---|")
    for name in names or ROWS:
        for row in ROWS[name]():
            print(row, flush=True)


main(sys.argv[1:])
