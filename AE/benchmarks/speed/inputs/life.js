// Plays the game of life, and keeps the history of its population in a linked list.
function Board(size) {
    this.size = size;
    this.cells = [];
    for (var at = 0, seed = 3; at < size * size; at++) this.cells.push((seed = seed * 16807 % 2147483647) % 3 ? 0 : 1);
}
Board.prototype.at = function (x, y) {
    return this.cells[(y + this.size) % this.size * this.size + (x + this.size) % this.size];
};
Board.prototype.step = function () {
    var next = [], alive = 0;
    for (var y = 0; y < this.size; y++)
        for (var x = 0; x < this.size; x++) {
            var near = 0;
            for (var dy = -1; dy < 2; dy++) for (var dx = -1; dx < 2; dx++) near += this.at(x + dx, y + dy);
            alive += next[next.length] = near === 3 || (near === 4 && this.at(x, y)) ? 1 : 0;
        }
    this.cells = next;
    return alive;
};
var board = new Board(32), history = null;
for (var turn = 0; turn < 40; turn++) history = {alive: board.step(), before: history};
print(history.alive, history.before.alive);
