#!/bin/sh
# Stands on PATH for the program whose name it has, and starts that one.
bin=${0%/*} name=${0##*/} whole=$PATH
kit=${bin%/*} PATH=:$PATH:
while [ "${PATH#*:"$bin":}" != "$PATH" ]; do PATH=${PATH%%:"$bin":*}:${PATH#*:"$bin":}; done
PATH=${PATH#:} && PATH=${PATH%:}
program=${AIP_RUNNER:-$(command -v "$name")}
unset AIP_RUNNER
case ${AIP_REPORTS:+$name} in
'') ;;
go | cargo)
    # Builds are keyed on PATH, so these get the user's own.
    case " $* " in *" test "* | *" t "*)
        exec "$kit/python" -I -S "$kit/aip_tee.py" "$name" "${program:-$name}" "$@"
    esac ;;
*)
    # A script has set one of the variables that load the hooks.
    case :$PYTHONPATH: in *:"$kit":*) ;; *) export PYTHONPATH="$kit${PYTHONPATH:+:$PYTHONPATH}" ;; esac
    case $NODE_OPTIONS in *aip_node.cjs*) ;; *) export NODE_OPTIONS="$NODE_OPTIONS --require \"$kit/aip_node.cjs\"" ;; esac
    # npm is a Node program, and its scripts need this too. A version manager's shim may lead back here.
    if [ "$name" = node ] && [ "$AIP_SHIMMED" != $$ ]; then export AIP_SHIMMED=$$ PATH="$whole"; fi ;;
esac
exec "${program:-$name}" "$@"
