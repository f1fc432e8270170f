function __postern_offers
    set -l typed (commandline -ct)
    postern complete -- (commandline -opc)[2..] "$typed" 2>/dev/null
end
complete -c postern -f -n '__postern_offers | string length -q' -a '(__postern_offers)'
