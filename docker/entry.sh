#!/bin/sh
# evaluate [OPTION...]   the case studies, or those in $CASES, into $RESULTS, at full scale unless an option says otherwise
# notebook [OPTION...]   Jupyter, with $JUPYTER_TOKEN or else a new token that it prints
# Anything else is run as it is.
set -eu
results=${RESULTS:-/results}
case ${1:-} in
evaluate)
    shift
    for case in ${CASES:-3 4 2 1 5 6}; do
        python -m AE "$case" --scale full --out "$results" "$@"
    done
    ;;
notebook)
    shift
    # Jupyter takes an empty token to mean that none is needed.
    [ -n "${JUPYTER_TOKEN:-}" ] || unset JUPYTER_TOKEN
    exec python -m jupyterlab --no-browser --ip "${NOTEBOOK_HOST:-127.0.0.1}" \
        --notebook-dir "$(dirname "$0")/../notebooks" \
        --LabApp.news_url=None --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate \
        --LabApp.extension_manager=readonly "$@"
    ;;
*)
    exec "$@"
    ;;
esac
