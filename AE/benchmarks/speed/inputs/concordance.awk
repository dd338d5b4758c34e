# Counts words, pairs of words and their lengths.
{
    for (at = 1; at <= NF; at++) {
        word = tolower($at)
        sub(/[.,]$/, "", word)
        count[word]++
        lengths[length(word)]++
        if (before != "" && length(word) > 6) pairs[substr(before, 1, 2) " " substr(word, 1, 2)]++
        before = word
    }
}
END {
    for (word in count) { distinct++; if (count[word] > most) most = count[word] }
    for (pair in pairs) kinds++
    for (size = 1; size < 12; size++) printf "%d:%d ", size, lengths[size]
    print distinct, most, kinds
}
