#!/bin/bash
# In the guest: runs each command that comes on the serial port, and answers with its status, its
# stdout and its stderr. All text is in base64.
stty raw -echo
echo ready
while read -r encoded; do
    stdout=$(bash -ec "$(base64 -d <<<"$encoded")" </dev/null 2>/run/stderr)
    echo "$?,$(printf %s "$stdout" | base64 -w0),$(base64 -w0 /run/stderr)"
done
