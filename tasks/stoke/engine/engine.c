/* Metropolis search over dataflow graphs: the hot loop, and nothing else. engine.py mirrors the structures.
 *
 * A proposal replaces one node, the site, by a few new ones. Every other node's value on the working tests is
 * cached, so only the new nodes and the site's descendants are computed, a block of test cases at a time. */
#include <stdlib.h>
#include <string.h>

#include "primitives.h"

enum { LANES = 8, BLOCKS = 4, WORKING = LANES * BLOCKS, SLOTS = 64, SPARE = 8, OUTPUTS = 4, FOUND = 8, DRAWS = 1024 };
enum { INPUT, OUTPUT, COPY, JUNK };
enum { NO_IMMEDIATE, VALUE, WIDE, COUNT, BIT };
enum { NO_CONDITION, ANY, CARRY };
enum { OPCODE, OPERAND, CONSTANT, SWAP, INSERT, DELETE, REPLACE, GRAFT, MOVES };
enum { SOURCE = 3, CONDITIONS = 16, WRONG_CASE = 3 };

typedef struct { u64 lane[LANES]; } __attribute__((aligned(64))) Lanes;
typedef struct { uint16_t op; uint8_t in[4], condition; i64 immediate; } Node;
typedef struct { int32_t size, outputs; Node nodes[SLOTS]; } Graph; /* Its last nodes are OUTPUTs. */
typedef struct { uint8_t arity, immediate, condition, yields, defines, width, latency, slots; } Op;

typedef struct {
    const Op *ops;
    const uint32_t *truth; /* For each condition, a bit for each combination of flags. */
    const uint8_t *reads;  /* For each condition, its flags. */
    int32_t per_cycle, per_slot, load32, load64, lookup;
} Machine;

typedef struct {
    const u64 *columns; /* `count` values of each input, of junk, and of each expected output. */
    const i64 *constants;
    u64 masks[OUTPUTS];
    int32_t count, inputs, constant_count;
} Tests;

typedef struct {
    const uint16_t *pool, *comparisons; /* DRAWS opcodes each. */
    const uint8_t *moves;               /* DRAWS moves. */
    const int32_t *slack;               /* DRAWS values of -temperature * log(u). */
    int32_t weight, length, patience, parts, drifts;
    int32_t part;                  /* The node to rebuild, or 0 to draw one at each restart. */
    int32_t most_path, most_slots; /* What a rewrite may not exceed. */
    i64 proposals;
} Setting;

typedef struct {
    Graph current, origin, found[FOUND];
    u64 random;
    int32_t working[WORKING], best, found_count;
    i64 live, accepted, restarts;
} State;

#define BIT_OF(i) (1ull << (i))
#define EACH(i, set) for (u64 left = (set), i; left && (i = __builtin_ctzll(left), 1); left &= left - 1)

/* Made from the table: values(), flags() and faults(), each of (op, i, a, b, c, k, u, result). */
#include "semantics.h"

typedef const Lanes *View[SLOTS];
typedef void Meaning(int, u64, const u64 *, const u64 *, const u64 *, const u64 *, const u64 *, u64 *);
static void truth(const Machine *, const Node *, const Node *, const Lanes *const *, const Lanes *, Lanes *);

INLINE void apply(Meaning meaning, const Machine *m, const Node *nodes, const Node *n, const Lanes *const *view,
                  const Lanes *junk, Lanes *result) {
    Lanes k, mixed;
    if (m->ops[n->op].condition) truth(m, nodes, n, view, junk, &k);
    if (n->op == JUNK) {
        for (int l = 0; l < LANES; l++) mixed.lane[l] = junk->lane[l] * (2 * n->immediate + 1) ^ junk->lane[l] >> 32;
        junk = &mixed;
    }
    meaning(n->op, n->immediate, view[n->in[0]]->lane, view[n->in[1]]->lane, view[n->in[2]]->lane, k.lane,
            junk->lane, result->lane);
}

/* Flags are computed only when read. */
static void truth(const Machine *m, const Node *nodes, const Node *n, const Lanes *const *view, const Lanes *junk,
                  Lanes *k) {
    apply(flags, m, nodes, &nodes[n->in[SOURCE]], view, junk, k);
    u64 table = m->truth[n->condition];
    for (int l = 0; l < LANES; l++) k->lane[l] = table >> k->lane[l] & 1;
}

INLINE u64 uses(const Machine *m, const Node *n) {
    const Op *op = &m->ops[n->op];
    return (u64)(op->arity > 0) << n->in[0] | (u64)(op->arity > 1) << n->in[1] | (u64)(op->arity > 2) << n->in[2] |
           (u64)(op->condition > 0) << n->in[SOURCE];
}

/* Runs a graph on one block of the columns, and returns the lanes in which it faults. */
static Lanes run_block(const Machine *m, const Node *nodes, int size, const Tests *t, int first, Lanes *results,
                       const Lanes **view) {
    Lanes junk, fault = {{0}}, one;
    memcpy(&junk, t->columns + (i64)t->inputs * t->count + first, sizeof junk);
    for (int i = 0; i < size; i++) {
        if (i < t->inputs) memcpy(&results[i], t->columns + (i64)i * t->count + first, sizeof one);
        view[i] = &results[i];
        if (i < t->inputs) continue;
        apply(values, m, nodes, &nodes[i], view, &junk, &results[i]);
        if (!FAULTY(nodes[i].op)) continue;
        apply(faults, m, nodes, &nodes[i], view, &junk, &one);
        for (int l = 0; l < LANES; l++) fault.lane[l] |= one.lane[l];
    }
    return fault;
}

/* Writes a column for each output, and then one of faults. Graphs of up to 256 nodes fit. */
void run(const Machine *m, const Node *nodes, int size, int outputs, const Tests *t, u64 *columns) {
    Lanes results[256];
    const Lanes *view[256];
    for (int first = 0; first < t->count; first += LANES) {
        Lanes fault = run_block(m, nodes, size, t, first, results, view);
        for (int o = 0; o <= outputs; o++)
            memcpy(columns + (i64)o * t->count + first, o < outputs ? &results[size - outputs + o] : &fault, sizeof fault);
    }
}

static int first_failure(const Machine *m, const Graph *g, const Tests *t) {
    Lanes results[SLOTS];
    View view;
    for (int first = 0; first < t->count; first += LANES) {
        Lanes wrong = run_block(m, g->nodes, g->size, t, first, results, view);
        for (int o = 0; o < g->outputs; o++) {
            const u64 *expected = t->columns + (i64)(t->inputs + 1 + o) * t->count + first;
            for (int l = 0; l < LANES; l++)
                wrong.lane[l] |= (results[g->size - g->outputs + o].lane[l] ^ expected[l]) & t->masks[o];
        }
        for (int l = 0; l < LANES; l++)
            if (wrong.lane[l]) return first + l;
    }
    return -1;
}

/* When a node's result is ready. What depends on no input is ready before the inputs are. */
INLINE int ready_time(const Machine *m, const Node *n, const int16_t *ready) {
    const Op *op = &m->ops[n->op];
    int time = n->op == INPUT ? 0 : -1000;
    EACH(i, uses(m, n)) time = ready[i] > time ? ready[i] : time;
    return time + op->latency;
}

INLINE int priced(const Machine *m, int path, int slots) {
    return (path > 1 ? path : 1) * m->per_cycle + slots * m->per_slot;
}

typedef struct { int32_t path, slots; } Demand;

/* The critical path and the slots of a graph that has no dead code. */
Demand demand(const Machine *m, const Node *nodes, int size) {
    int16_t ready[256];
    int path = 0, slots = 0;
    for (int i = 0; i < size; i++) {
        const Op *op = &m->ops[nodes[i].op];
        int time = nodes[i].op == INPUT ? 0 : -1000;
        for (int j = 0; j < 4; j++)
            if ((j < op->arity || (j == SOURCE && op->condition)) && ready[nodes[i].in[j]] > time)
                time = ready[nodes[i].in[j]];
        ready[i] = time + op->latency;
        path = ready[i] > path ? ready[i] : path;
        slots += op->slots;
    }
    return (Demand){path, slots};
}

int price(const Machine *m, const Node *nodes, int size) {
    Demand d = demand(m, nodes, size);
    return priced(m, d.path, d.slots);
}

typedef struct {
    Lanes cache[BLOCKS][SLOTS], fresh[SLOTS], junk[BLOCKS], goal[BLOCKS][OUTPUTS];
    const Machine *m;
    const Tests *t;
    const Setting *s;
    State *state;
    u64 random, masks[OUTPUTS];

    /* The chain. Its first `pinned` nodes never change: the inputs, or for a part, all of the origin. */
    Graph g;
    int pinned, part, cost, lowest, errors[BLOCKS];
    u64 operands, valued, cone[SLOTS], descendants[SLOTS];
    uint8_t flags_read[SLOTS];
    int16_t ready[SLOTS];
    View view[BLOCKS];

    /* The proposal. Its new nodes follow the graph's, up to `top`. */
    int top;
    u64 allowed;
} Chain;

INLINE u64 draw(Chain *c) {
    u128 product = (u128)(c->random += 0xa0761d6478bd642f) * (c->random ^ 0xe7037ed1a0b428db);
    return product >> 64 ^ product;
}
INLINE uint32_t below(Chain *c, uint32_t bound) { return (draw(c) >> 32) * bound >> 32; }
INLINE int member(Chain *c, u64 set) { return trailing(deposit(BIT_OF(below(c, ones(set, 64))), set, 64), 64); }

#include "moves.h"

static int place(const Machine *m, const Graph *from, Graph *to, int8_t *moved, int i) {
    if (moved[i] >= 0) return moved[i];
    Node n = from->nodes[i];
    if (n.op == COPY) return moved[i] = place(m, from, to, moved, n.in[0]);
    const Op *op = &m->ops[n.op];
    for (int j = 0; j < 4; j++)
        n.in[j] = j < op->arity || (j == SOURCE && op->condition) ? place(m, from, to, moved, n.in[j]) : 0;
    to->nodes[to->size] = n;
    return moved[i] = to->size++;
}

/* Copies what the outputs need, in an order in which it can run. The first `kept` nodes stay where they are. */
static void tidy(const Machine *m, const Graph *from, int first_output, int outputs, int kept, Graph *to) {
    int8_t moved[SLOTS];
    Node ends[OUTPUTS];
    for (int i = 0; i < SLOTS; i++) moved[i] = i < kept ? i : -1;
    memcpy(to->nodes, from->nodes, kept * sizeof(Node));
    to->size = kept;
    for (int o = 0; o < outputs; o++)
        ends[o] = (Node){OUTPUT, {place(m, from, to, moved, from->nodes[first_output + o].in[0])}};
    for (int o = 0; o < outputs; o++) to->nodes[to->size++] = ends[o];
    to->outputs = outputs;
}

/* The wrong bits of a block, and a few more for each wrong case. */
INLINE int error_of(const Chain *c, int block, const Lanes *const *view) {
    u64 total = 0;
    for (int o = 0; o < c->g.outputs; o++) {
        const Lanes *result = view[c->g.size - c->g.outputs + o], *goal = &c->goal[block][o];
        for (int l = 0; l < LANES; l++) {
            u64 wrong = (result->lane[l] ^ goal->lane[l]) & c->masks[o];
            total += ones(wrong, 64) + (wrong ? WRONG_CASE : 0);
        }
    }
    return total;
}

INLINE int estimate(const Chain *c, u64 live, const int16_t *ready) {
    int path = 0, slots = 0;
    for (int i = c->g.size - c->g.outputs; i < c->g.size; i++) path = ready[i] > path ? ready[i] : path;
    EACH(i, live) slots += c->m->ops[c->g.nodes[i].op].slots;
    return priced(c->m, path, slots);
}

/* Recomputes all that is cached, from a node on. Returns the error. */
static int settle(Chain *c, int from) {
    const Machine *m = c->m;
    const Graph *g = &c->g;
    u64 live = 0;
    for (int i = from; i < g->size; i++) {
        const Node *n = &g->nodes[i];
        c->cone[i] = BIT_OF(i), c->descendants[i] = 0, c->flags_read[i] = 0;
        EACH(j, uses(m, n)) c->cone[i] |= c->cone[j];
        c->ready[i] = ready_time(m, n, c->ready);
        int usable = m->ops[n->op].yields && n->op != OUTPUT && n->op != JUNK;
        c->operands = (c->operands & (BIT_OF(i) - 1)) | (u64)usable << i;
        for (int b = 0; b < BLOCKS && n->op != INPUT; b++)
            apply(values, m, g->nodes, n, c->view[b], &c->junk[b], &c->cache[b][i]);
    }
    c->valued = 0;
    for (int i = g->size - 1; i >= from; i--) {
        const Node *n = &g->nodes[i];
        EACH(j, uses(m, n)) c->descendants[j] |= c->descendants[i] | BIT_OF(i);
        for (int j = 0; j < m->ops[n->op].arity; j++) c->valued |= BIT_OF(n->in[j]);
        if (m->ops[n->op].condition) c->flags_read[n->in[SOURCE]] |= m->reads[n->condition];
    }
    int error = 0;
    for (int i = g->size - g->outputs; i < g->size; i++) live |= c->cone[i];
    for (int b = 0; b < BLOCKS; b++) error += c->errors[b] = error_of(c, b, c->view[b]);
    c->cost = estimate(c, live, c->ready) + c->s->weight * error;
    return error;
}

/* Loads the working tests, and aims at the program's outputs or, for a part, at one node's value. */
static void aim(Chain *c) {
    const Tests *t = c->t;
    for (int i = 0; i < WORKING; i++) {
        const u64 *test = t->columns + c->state->working[i];
        int b = i / LANES, l = i % LANES;
        for (int j = 0; j < t->inputs; j++) c->cache[b][j].lane[l] = test[(i64)j * t->count];
        c->junk[b].lane[l] = test[(i64)t->inputs * t->count];
        for (int o = 0; o < c->state->origin.outputs; o++)
            c->goal[b][o].lane[l] = test[(i64)(t->inputs + 1 + o) * t->count];
    }
    settle(c, 0);
    if (c->part < 0) return;
    for (int b = 0; b < BLOCKS; b++) c->goal[b][0] = c->cache[b][c->part];
    c->operands &= ~(c->descendants[c->part] | BIT_OF(c->part));
    settle(c, c->pinned);
}

static void begin(Chain *c, const Graph *start) {
    c->g = *start, c->pinned = c->t->inputs, c->part = -1;
    memcpy(c->masks, c->t->masks, sizeof c->masks);
    aim(c);
    u64 sites = c->operands & -BIT_OF(c->pinned);
    EACH(i, sites) if (c->flags_read[i] || c->ready[i] < 1) sites &= ~BIT_OF(i);
    if (c->s->parts && sites && start->size + 3 < SLOTS - SPARE) {
        /* Nodes late in the graph stand for more work, and are drawn more often. */
        int one = member(c, sites), other = member(c, sites), width = 32;
        c->part = c->s->part ? c->s->part : c->ready[one] > c->ready[other] ? one : other;
        EACH(i, c->descendants[c->part]) {
            const Node *user = &c->g.nodes[i];
            int wide = user->op == OUTPUT ? c->masks[i - (start->size - start->outputs)] >> 32 != 0
                                          : c->m->ops[user->op].width == 64;
            if (wide && uses(c->m, user) >> c->part & 1) width = 64;
        }
        u64 others = c->operands & ~(c->descendants[c->part] | BIT_OF(c->part));
        c->pinned = start->size, c->masks[0] = -1ull >> (64 - width);
        c->g.nodes[c->g.size++] = (Node){OUTPUT, {member(c, others)}};
        c->g.outputs = 1;
        aim(c);
    }
    c->lowest = c->cost;
}

/* The chain is right on the working tests. If it is cheap enough to matter, it meets all the others. */
static void consider(Chain *c) {
    State *state = c->state;
    Graph whole = c->g;
    if (c->part >= 0) {
        Graph joined = c->g;
        joined.nodes[c->part] = (Node){COPY, {joined.nodes[joined.size - 1].in[0]}};
        int outputs = state->origin.outputs;
        tidy(c->m, &joined, c->pinned - outputs, outputs, c->t->inputs, &whole);
    }
    Demand d = demand(c->m, whole.nodes, whole.size);
    int cost = priced(c->m, d.path, d.slots);
    if (d.path > c->s->most_path || d.slots > c->s->most_slots) return;
    /* Moving the origin to an equal is worth a full test only now and then. */
    int before = c->s->drifts ? price(c->m, state->origin.nodes, state->origin.size) : 0;
    if (cost >= state->best && (cost > before || (cost == before && below(c, 64)))) return;
    int failure = first_failure(c->m, &whole, c->t);
    if (failure >= 0) {
        state->working[below(c, WORKING)] = failure;
        aim(c);
        c->lowest = c->cost;
        return;
    }
    if (c->s->drifts) state->origin = whole;
    for (int i = 0; i < whole.size; i++)
        if (whole.nodes[i].op == c->m->lookup) return; /* A rewrite has no table. */
    if (cost < state->best) state->best = cost, state->found[state->found_count++ % FOUND] = whole;
}

/* Whether the proposal, which is in place in the graph, costs no more than the chain and the slack. */
INLINE int acceptable(Chain *c, int site) {
    const Machine *m = c->m;
    const Node *nodes = c->g.nodes;
    u64 added = (BIT_OF(c->top) - 1) & -BIT_OF(c->g.size), later = c->descendants[site];
    u64 changed = added | later | BIT_OF(site), needed = 0, live = changed;
    int16_t ready[SLOTS];
    memcpy(ready, c->ready, sizeof ready);
    EACH(i, added) ready[i] = ready_time(m, &nodes[i], ready), needed |= uses(m, &nodes[i]);
    EACH(i, later | BIT_OF(site)) ready[i] = ready_time(m, &nodes[i], ready), needed |= uses(m, &nodes[i]);
    needed |= (BIT_OF(c->g.size) - 1) & -BIT_OF(c->g.size - c->g.outputs);
    EACH(i, needed & ~changed) live |= c->cone[i];
    int length = ones(live >> c->pinned, 64), before = c->g.size - c->pinned;
    if (length > before && (length - c->g.outputs > c->s->length || c->pinned + length >= SLOTS - SPARE)) return 0;

    int budget = c->cost + c->s->slack[draw(c) % DRAWS] - estimate(c, live, ready);
    if (budget < 0) return 0;
    budget /= c->s->weight;
    /* The blocks still to come are expected to be nearly as wrong as they were, which ends most tries early. */
    int rest = 0, error = 0;
    for (int b = 0; b < BLOCKS; b++) rest += c->errors[b];
    for (int b = 0; b < BLOCKS; b++) {
        const Lanes **view = c->view[b];
        EACH(i, added) apply(values, m, nodes, &nodes[i], view, &c->junk[b], &c->cache[b][i]);
        EACH(i, later | BIT_OF(site)) {
            apply(values, m, nodes, &nodes[i], view, &c->junk[b], &c->fresh[i]);
            view[i] = &c->fresh[i];
        }
        int here = error_of(c, b, view);
        EACH(i, later | BIT_OF(site)) view[i] = &c->cache[b][i];
        error += here, rest -= c->errors[b];
        if (error + (4 * here < 3 * c->errors[b] ? 0 : rest * 7 / 8) > budget) return 0;
    }
    return 1;
}

/* Runs one chunk of proposals. Returns 0, or -1 if there is no memory. */
int search(const Machine *m, const Tests *t, const Setting *s, State *state) {
    Chain *c = aligned_alloc(64, sizeof *c);
    if (!c) return -1;
    memset(c, 0, sizeof *c);
    c->m = m, c->t = t, c->s = s, c->state = state, c->random = state->random;
    for (int b = 0; b < BLOCKS; b++)
        for (int i = 0; i < SLOTS; i++) c->view[b][i] = &c->cache[b][i];
    begin(c, &state->current);
    for (i64 made = 0, idle = 0; made < s->proposals; made++) {
        if (++idle > s->patience) idle = 0, state->restarts++, begin(c, &state->origin);
        int site = c->pinned + below(c, c->g.size - c->pinned);
        Node old = c->g.nodes[site], new = old;
        if (!propose(c, site, &new)) continue;
        state->live++;
        c->g.nodes[site] = new;
        if (!acceptable(c, site)) {
            c->g.nodes[site] = old;
            continue;
        }
        state->accepted++;
        Graph proposed;
        memcpy(proposed.nodes, c->g.nodes, c->top * sizeof(Node));
        tidy(m, &proposed, c->g.size - c->g.outputs, c->g.outputs, c->pinned, &c->g);
        if (!settle(c, c->pinned)) consider(c);
        if (c->cost < c->lowest) c->lowest = c->cost, idle = 0;
    }
    state->current = c->part < 0 ? c->g : state->origin;
    state->random = c->random;
    free(c);
    return 0;
}
