function __mayfly_offers
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    $words[1] --complete $words[2..] "$typed" 2>/dev/null
end
complete -c mayfly -f -a '(__mayfly_offers)'
complete -c mayfly -F -n '__fish_seen_subcommand_from cp build import put mcp'
