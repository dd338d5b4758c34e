/* The moves of engine.c. Each rewrites the node at the site, and may add nodes that it uses. */

INLINE int add(Chain *c, Node n) {
    c->g.nodes[c->top] = n;
    return c->top++;
}
INLINE int room(const Chain *c) { return c->top + 4 < c->g.size + SPARE; }
INLINE int any_op(Chain *c) { return c->s->pool[draw(c) % DRAWS]; }

static i64 any_constant(Chain *c) {
    const i64 *pool = c->t->constants;
    u64 x = pool[below(c, c->t->constant_count)], kind = below(c, 32);
    if (kind > 5) return x;
    u64 y = pool[below(c, c->t->constant_count)];
    u64 made[] = {x & y, x | y, x + y, x * y, BIT_OF(y & 63), BIT_OF(y & 63) - 1};
    return made[kind];
}

static i64 nudged(Chain *c, u64 x) {
    u64 near[] = {x + 1, x - 1, x << 1, (i64)x >> 1, ~x, -x, x ^ BIT_OF(below(c, 32)), x + 32};
    return near[below(c, 8)];
}

/* Brings an immediate into the range of its instruction. */
INLINE void fit(const Chain *c, Node *n) {
    const Op *op = &c->m->ops[n->op];
    i64 index = n->immediate & (op->width - 1);
    i64 fitted[] = {0, extend(n->immediate, op->width < 32 ? op->width : 32), n->immediate, index + !index, index};
    n->immediate = fitted[op->immediate];
}

static Node any_node(Chain *c, int op, int depth);

/* An existing value, a new constant or, while `depth` lasts, a new instruction. */
static int any_operand(Chain *c, int depth) {
    int kind = below(c, 16);
    if (depth && kind < 7 && room(c)) {
        Node n = any_node(c, any_op(c), depth - 1);
        if (c->top + 1 < c->g.size + SPARE) return add(c, n);
    }
    if (kind < 15 - depth || !room(c)) return member(c, c->allowed);
    i64 value = any_constant(c);
    int narrow = (u64)value >> 32 == 0 || below(c, 2);
    return add(c, (Node){narrow ? c->m->load32 : c->m->load64, .immediate = narrow ? (int32_t)value : value});
}

/* Gives a node a condition and flags to read. If they are not defined, `propose` refuses the node. */
static void any_flags(Chain *c, Node *n) {
    n->condition = c->m->ops[n->op].condition == CARRY ? 0 : below(c, CONDITIONS);
    if (below(c, 2) && room(c)) {
        Node comparison = any_node(c, c->s->comparisons[draw(c) % DRAWS], 0);
        n->in[SOURCE] = add(c, comparison);
    } else {
        n->in[SOURCE] = member(c, c->allowed);
    }
}

/* Changes the opcode, and fills in whatever the new one needs and the old one lacked. */
static void become(Chain *c, Node *n, int op, int depth) {
    const Op *was = &c->m->ops[n->op], *now = &c->m->ops[op];
    n->op = op;
    for (int j = was->arity; j < now->arity; j++) n->in[j] = any_operand(c, depth);
    for (int j = now->arity; j < SOURCE; j++) n->in[j] = 0;
    if (now->immediate && !was->immediate) n->immediate = now->immediate >= COUNT ? (i64)draw(c) : any_constant(c);
    if (now->condition && now->condition != was->condition) any_flags(c, n);
    if (!now->condition) n->in[SOURCE] = n->condition = 0;
    fit(c, n);
}

static Node any_node(Chain *c, int op, int depth) {
    Node n = {INPUT};
    become(c, &n, op, depth);
    return n;
}

/* Exchanges two operands, or the order of the node and one that it uses: f(g(x, y)) to g(f(x), y). */
static int swap(Chain *c, Node *n) {
    const Op *op = &c->m->ops[n->op];
    if (op->arity == 2 && !below(c, 4)) {
        uint8_t first = n->in[0];
        n->in[0] = n->in[1], n->in[1] = first;
        return 1;
    }
    int j = below(c, op->arity);
    Node outer = c->g.nodes[n->in[j]], inner = *n;
    int arity = c->m->ops[outer.op].arity, one = below(c, arity), all = !below(c, 3);
    for (int k = 0; k < arity; k++)
        if (k == one || all) inner.in[j] = outer.in[k], outer.in[k] = add(c, inner);
    *n = outer;
    return arity && op->yields;
}

INLINE int readable(const Chain *c, const Node *n) {
    int wanted = c->m->ops[n->op].condition ? c->m->reads[n->condition] : 0;
    const Node *source = &c->g.nodes[n->in[SOURCE]];
    return !wanted || (source->op != JUNK && (c->m->ops[source->op].defines & wanted) == wanted);
}

/* Returns 0 if the move changes nothing, or makes no valid code. */
INLINE int propose(Chain *c, int site, Node *n) {
    const Op *op = &c->m->ops[n->op];
    const Node old = *n;
    c->top = c->g.size;
    c->allowed = c->operands & ~(c->descendants[site] | BIT_OF(site));
    int move = c->s->moves[draw(c) % DRAWS];
    if (n->op == OUTPUT) {
        if (move == OPERAND || move == DELETE) n->in[0] = member(c, c->allowed);
        else n->in[0] = add(c, any_node(c, any_op(c), move == GRAFT));
        if (move == INSERT && c->top == c->g.size + 1) c->g.nodes[n->in[0]].in[0] = old.in[0];
    } else if (move == OPCODE) {
        become(c, n, op->yields ? any_op(c) : c->s->comparisons[draw(c) % DRAWS], 0);
    } else if (move == CONSTANT && op->immediate) {
        n->immediate = below(c, 2) ? nudged(c, n->immediate) : op->immediate >= COUNT ? (i64)draw(c) : any_constant(c);
        fit(c, n);
    } else if (move == CONSTANT && op->condition == ANY) {
        n->condition = below(c, CONDITIONS);
    } else if (move == REPLACE || move == GRAFT || !op->arity) {
        *n = any_node(c, any_op(c), move == GRAFT);
    } else if (move == OPERAND || move == CONSTANT) {
        if (op->condition && !below(c, 3)) any_flags(c, n);
        else n->in[below(c, op->arity)] = any_operand(c, 0);
    } else if (move == SWAP) {
        if (!swap(c, n)) return 0;
    } else if (move == DELETE) {
        *n = (Node){COPY, {below(c, 2) ? n->in[below(c, op->arity)] : member(c, c->allowed)}};
    } else { /* INSERT: after the node, or before one of its operands. */
        int after = op->yields && below(c, 2), j = below(c, op->arity);
        Node extra = {COPY, {after ? add(c, old) : n->in[j]}};
        become(c, &extra, any_op(c), 0);
        if (c->m->ops[extra.op].arity == 2 && below(c, 2)) {
            uint8_t first = extra.in[0];
            extra.in[0] = extra.in[1], extra.in[1] = first;
        }
        if (after) *n = extra;
        else n->in[j] = add(c, extra);
    }
    op = &c->m->ops[n->op];
    if ((c->flags_read[site] & ~op->defines) || (c->valued >> site & 1 && !op->yields) || !readable(c, n)) return 0;
    for (int i = c->g.size; i < c->top; i++)
        if (!readable(c, &c->g.nodes[i])) return 0;
    return n->op != old.op || n->immediate != old.immediate || n->condition != old.condition ||
           memcmp(n->in, old.in, sizeof old.in);
}
