// What `slashgate completion SHELL` prints. Each script pipes the line up to the cursor to `slashgate __complete`, which
// keeps a typed token out of the process list. The reply is the line `files`, or the line `words` and then one
// `WORD<tab>DESCRIPTION` to a line. No script evaluates that reply. A word that ends in / : or = gets no space after it.

const bash = `_slashgate() {
  local line=\${COMP_LINE:0:COMP_POINT} kind word rest
  # Bash replaces only what follows the last = or : of the word.
  local typed=\${line##*[[:space:]]}
  typed=\${typed//[\\"\\']/}
  COMPREPLY=()
  {
    read -r kind
    while read -r word rest; do COMPREPLY+=("\${word:\${#typed}-\${#2}}"); done
  } < <(printf '%s\\n' "$line" | command slashgate __complete 2>/dev/null)
  if [[ $kind == files ]]; then compopt -o default; fi
  if [[ \${COMPREPLY[0]-} == *[/:=] ]]; then compopt -o nospace; fi
}
complete -F _slashgate slashgate`;

const zsh = `#compdef slashgate
_slashgate() {
  local -a lines whole partial
  local line word
  lines=("\${(@f)$(print -r -- "\${words[1,CURRENT-1]} $PREFIX" | command slashgate __complete 2>/dev/null)}")
  if [[ $lines[1] == files ]]; then
    compset -P 1 '-*='
    _files
    return
  fi
  for line in $lines[2,-1]; do
    word=\${line%%$'\\t'*}
    line=\${\${line//:/\\\\:}/$'\\t'/:}
    if [[ $word == *[/:=] ]]; then partial+=("$line"); else whole+=("$line"); fi
  done
  _describe value whole -- partial -S ''
}
# Either the file is sourced, or zsh has loaded it from its fpath to complete now.
if [[ $funcstack[1] == _slashgate ]]; then _slashgate "$@"; else compdef _slashgate slashgate; fi`;

const fish = `function __slashgate_complete
    set -l lines (commandline -cp | command slashgate __complete 2>/dev/null)
    if test "$lines[1]" = files
        # A command without completions of its own gets files.
        complete -C "__slashgate_files "(commandline -ct)
    else
        string join \\n -- $lines[2..-1]
    end
end
complete -c slashgate -f -a '(__slashgate_complete)'`;

export const COMPLETION_SCRIPTS = { bash, zsh, fish };
