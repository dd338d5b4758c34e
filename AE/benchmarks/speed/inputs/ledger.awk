# Sums a table by account and by month, with interest.
function grown(amount, months) {
    while (months-- > 0) amount += amount * 0.004
    return amount
}
$4 ~ /^[a-m]/ || $3 > 500 {
    split($2, date, "-")
    total[$1 % 97] += grown($3, date[2] * 4)
    months[sprintf("%04d/%02d", date[1], date[2])]++
}
END {
    for (account = 0; account < 97; account++) sum += total[account]
    for (month in months) if (months[month] > most) most = months[month]
    printf "%.0f %d\n", sum, most
}
