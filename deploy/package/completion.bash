# shellcheck shell=bash
# Bash completion for cgmeter. Commands and flags come from its --help, and units from the running agent.

# Offers the lines on stdin that start with $cur. compgen -W would expand them, and tenants name units.
_cgmeter_offer() {
    local word
    while IFS= read -r word; do
        [[ -z $word || $word != "$cur"* ]] || COMPREPLY+=("$word")
    done
}

_cgmeter_choices() {
    case "$command $1" in
    'stat --format') echo table json prometheus ;;
    'why --format') echo text json ;;
    'locks --format') echo table json ;;
    'profile --format') echo pprof folded svg ;;
    'profile --call-graph') echo dwarf lbr ;;
    'locks --by') echo caller lock type container ;;
    'locks --sort') echo total contended max avg ;;
    'top --sort') echo cpu ipc misses cpu-wait lock-wait io-wait memory-wait file_lock-wait \
        mutex-wait interrupt-wait blocked-wait disk latency memory throttled network name ;;
    *' --since') echo 1m 10m 1h 1d ;;
    *' --until') echo now ;;
    *' --listen') echo off ;;
    'plugin ') echo collectd telegraf ;;
    esac | tr ' ' '\n'
}

# `plugin --once` only reads the agent's last collection. Names that would need quoting are left out.
_cgmeter_units() {
    "$program" plugin telegraf --once "${agent[@]}" 2>/dev/null | LC_ALL=C sed -nE '
        s/\\./!/g
        s/ .*/,/
        /^cgmeter_(cpu_seconds_total|container_info),/!d
        h; s/.*,id=(\/[^,]+),.*/\1/p
        g; s/.*,namespace=([^,]+).*,pod=([^,]+),.*/\1\/\2/p
        g; /,pod=/!s/.*,container=([^,]+),.*/\1/p' | LC_ALL=C grep -x '[[:alnum:]_./@+-]*' | sort -u
}

_cgmeter() {
    local program=${1/#\~\//$HOME/} cur=${COMP_WORDS[COMP_CWORD]} command='' argument='' flag='' help word i
    local words=() agent=()
    COMPREPLY=()
    # Bash breaks words at = and :, as in --listen=host:port.
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ ${#words[@]} -gt 0 && ${words[-1]} != -* && ($word == : || ${words[-1]} == *:) ]]; then
            words[-1]+=$word
        elif [[ $word != = ]]; then
            words+=("$word")
        fi
    done
    [[ $cur != = ]] || cur=''

    help=$("$program" --help 2>/dev/null)
    for word in "${words[@]}"; do
        if [[ -n $flag ]]; then
            [[ $flag != --listen && $flag != --config ]] || agent+=("$flag" "$word")
            flag=''
        elif [[ $word == -c ]]; then
            flag=--config
        elif [[ $word == -* ]]; then
            [[ $help != *"  $word "[A-Z]* ]] || flag=$word
        elif [[ -z $command ]]; then
            command=$word help=$("$program" "$word" --help 2>/dev/null)
        else
            argument=$word
        fi
    done

    if [[ -n $flag && $help == *"  $flag FILE"* ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -f -- "$cur")
    elif [[ -n $flag ]]; then
        _cgmeter_offer < <(_cgmeter_choices "$flag")
    elif [[ $cur == -* ]]; then
        _cgmeter_offer < <(sed -nE 's/^  (--[a-z_-]+) .*/\1/p' <<<"$help")
    elif [[ -z $command ]]; then
        _cgmeter_offer < <(sed -nE 's/^  ([a-z]+) .*/\1/p' <<<"$help")
    elif [[ -z $argument && $help == *'UNIT is'* ]]; then
        _cgmeter_offer < <(_cgmeter_units)
    elif [[ -z $argument ]]; then
        _cgmeter_offer < <(_cgmeter_choices '')
    fi
    return 0
}

complete -F _cgmeter cgmeter
