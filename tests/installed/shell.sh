#!/bin/bash
# Runs in the guest. Reads commands from the serial port, one to a line, and answers each with
# STATUS,STDOUT,STDERR. The command and its output are in base64.
stty raw -echo
echo ready
while read -r encoded; do
    stdout=$(bash -ec "$(base64 -d <<<"$encoded")" </dev/null 2>/run/stderr)
    echo "$?,$(printf %s "$stdout" | base64 -w0),$(base64 -w0 /run/stderr)"
done
