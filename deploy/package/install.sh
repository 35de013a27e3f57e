#!/bin/bash
# install.sh install PROGRAM | uninstall: for `make install`, which sets DESTDIR, PREFIX, SYSCONFDIR,
# UNITDIR and VERSION. An edited configuration is neither replaced nor removed.
set -euo pipefail
here=$(dirname "$0")
top=$here/../..
action=$1 program=${2:-}
BINDIR=$PREFIX/bin DATADIR=$PREFIX/share
umask 022

# They are written into the unit and the manual page, where other characters have a meaning.
for name in PREFIX SYSCONFDIR UNITDIR; do
    if [[ ! ${!name} =~ ^/[[:alnum:]\ _./+~=,:@-]*$ ]]; then
        echo "$name must be an absolute path of letters, digits, spaces and _./+~=,:@-, not '${!name}'" >&2
        exit 2
    fi
done

fill_in() {
    local name text
    text=$(<"$1")
    for name in BINDIR DATADIR SYSCONFDIR VERSION; do text=${text//"@$name@"/"${!name}"}; done
    printf '%s\n' "$text"
}

# place SOURCE TARGET [MODE]
place() {
    local target=$DESTDIR$2
    if [ "$action" = uninstall ]; then
        rm -f -- "$target"
    elif [[ $1 == *.in ]]; then
        install -D -m 644 -- <(fill_in "$1") "$target"
    else
        install -D -m "${3:-644}" -- "$1" "$target"
    fi
}

place "$program" "$BINDIR/cgmeter" 755
place "$here/cgmeter.service.in" "$UNITDIR/cgmeter.service"
place "$here/cgmeter.1.in" "$DATADIR/man/man1/cgmeter.1"
place "$here/completion.bash" "$DATADIR/bash-completion/completions/cgmeter"
for file in "$top"/deploy/{grafana/*.json,prometheus/*.yaml}; do
    place "$file" "$DATADIR/cgmeter/${file#"$top"/deploy/}"
done
for file in "$top"/docs/*.md; do
    place "$file" "$DATADIR/doc/cgmeter/${file##*/}"
done

config=$SYSCONFDIR/cgmeter/cgmeter.yaml
if [[ -e $DESTDIR$config || -L $DESTDIR$config ]] && ! cmp -s -- "$here/cgmeter.yaml" "$DESTDIR$config"; then
    echo "Kept $DESTDIR$config, which differs from the default."
else
    place "$here/cgmeter.yaml" "$config"
fi

if [ "$action" = uninstall ]; then
    for directory in "$DATADIR"/{cgmeter/{grafana,prometheus,},doc/cgmeter} "$SYSCONFDIR/cgmeter"; do
        [ ! -d "$DESTDIR$directory" ] || rmdir --ignore-fail-on-non-empty -- "$DESTDIR$directory"
    done
fi
