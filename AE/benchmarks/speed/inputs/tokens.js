// Splits sums into tokens, parses them, and works them out.
function parsed(text) {
    var tokens = text.match(/\d+|[-+*()]/g), at = 0;
    function operand() {
        if (tokens[at++] !== "(") return {value: parseInt(tokens[at - 1], 10)};
        var inner = chain("+-", product);
        at++;
        return inner;
    }
    function product() { return chain("*", operand); }
    function chain(signs, part) {
        var left = part();
        while (at < tokens.length && signs.indexOf(tokens[at]) >= 0) left = {sign: tokens[at++], left: left, right: part()};
        return left;
    }
    return chain("+-", product);
}
function value(node) {
    if (!node.sign) return node.value;
    var left = value(node.left), right = value(node.right);
    switch (node.sign) {
        case "+": return left + right;
        case "-": return left - right;
        default: return left * right % 1009;
    }
}
var total = 0;
for (var round = 0; round < 4800; round++) {
    var tree = parsed([round, "+ 3 * (", round % 17, "- 4 * (2 +", round % 5, ")) * 7 -", round >> 2].join(" "));
    total += value(tree) + JSON.stringify(tree).length;
}
print(total);
