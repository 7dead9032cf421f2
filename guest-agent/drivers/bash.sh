#!/bin/bash
# Runs bash cells, as docs/internals/protocols.md says: `bash bash.sh FOLDER`. Cells share this shell, and
# may set any of its options, so its own names have a prefix and its own commands are not traced.

__mayfly_folder=$1
set --
exec {__mayfly_events}>&3 {__mayfly_orders}<&4 3>&- 4<&- 5<&-
shopt -s expand_aliases

# With extdebug, this status makes each function of the cell return, and then the cell itself.
__mayfly_unwind() {
    [[ ${BASH_SOURCE[1]} == "$0" ]] || return 2
}

__mayfly_begin() {
    local fields change
    mapfile -d '' fields <"$__mayfly_folder/order"
    for change in "${fields[@]:2}"; do
        if [[ $change == *=* ]]; then export "${change?}" || true; else unset "$change" || true; fi
    done
    [[ ${fields[0]} != *s* ]] || RANDOM=${SRANDOM:-$RANDOM}
    __mayfly_cwd=${fields[1]}
    __mayfly_stopped=
    trap '__mayfly_stopped=130; set +e; shopt -s extdebug; trap __mayfly_unwind DEBUG' INT
}

__mayfly_end() {
    trap : INT
    printf '\n{"done": %d}\n' "${__mayfly_stopped:-$1}" >&"$__mayfly_events"
}

trap : INT
echo '{"ready": true}' >&"$__mayfly_events"
while { read -r -N 1 -u "$__mayfly_orders" _ && __mayfly_begin; } 2>/dev/null; do
    if { [[ $__mayfly_cwd ]] && ! builtin cd "$__mayfly_cwd"; } 2>/dev/null; then
        echo "cannot enter $__mayfly_cwd" >&2
        __mayfly_end 1
        continue
    fi
    # shellcheck source=/dev/null
    source "$__mayfly_folder/cell"
    {
        __mayfly_status=$?
        set +e
        if [[ $__mayfly_stopped ]]; then
            trap - DEBUG
            shopt -u extdebug
        fi
        __mayfly_end "$__mayfly_status"
    } 2>/dev/null
done
