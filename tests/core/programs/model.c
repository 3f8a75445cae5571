/* The rules of views, writes and history, as the oracle holds them. */
#include "tests/core/programs/model.h"

#include <stdlib.h>

void model_reset(model *m) {
    m->now.tensor_count = m->now.family_count = m->now.storage_count = 0;
    m->now.last_record = NO_RECORD;
    m->tape.last = NO_NODE;
}

family *family_of(model *m, int t) {
    return &m->now.families[m->now.tensors[t].family];
}

storage *storage_of(model *m, int t) {
    return &m->now.storages[family_of(m, t)->storage];
}

bool is_view(model *m, int t) {
    return family_of(m, t)->base != t;
}

bool requires_grad(model *m, int t) {
    return family_of(m, t)->record != NO_RECORD;
}

static bool is_recorded(model *m, int t) {
    return !m->grad_off && requires_grad(m, t);
}

scalar model_read(model *m, int t, int position) {
    int cell = m->now.tensors[t].at.cells[position];
    bool with_history = is_recorded(m, t) && !m->now.tensors[t].cut;
    return tape_read(&m->tape, storage_of(m, t)->values[cell], with_history ? family_of(m, t)->nodes[cell] : NO_NODE);
}

static int add_tensor(model *m, tensor t) {
    if (m->now.tensor_count == MAX_TENSORS) {
        abort(); /* a program ends well before this */
    }
    m->now.tensors[m->now.tensor_count] = t;
    return m->now.tensor_count++;
}

static int add_record(model *m, record r) {
    m->records[++m->now.last_record] = r;
    return m->now.last_record;
}

static void found_family(model *m, int t, int storage_number) {
    m->now.families[m->now.family_count] = (family){.storage = storage_number, .base = t};
    m->now.tensors[t] = (tensor){.at = m->now.tensors[t].at, .family = m->now.family_count++};
}

int model_constant(model *m, const elements *at, const double *values) {
    int t = add_tensor(m, (tensor){.at = *at});
    m->now.storages[m->now.storage_count] = (storage){.version = 0};
    found_family(m, t, m->now.storage_count++);
    for (int i = 0; values && i < at->count; i++) {
        storage_of(m, t)->values[at->cells[i]] = values[i];
    }
    return t;
}

int model_detach(model *m, int t) {
    int alias = add_tensor(m, m->now.tensors[t]);
    found_family(m, alias, family_of(m, t)->storage);
    return alias;
}

void model_require_grad(model *m, int t, const double *direction) {
    if (is_view(m, t)) {
        family_of(m, t)->leaf_inside = true;
        found_family(m, t, family_of(m, t)->storage);
    }
    family *f = family_of(m, t);
    f->leaf = true;
    f->record = add_record(m, (record){.saved_count = 0});
    const elements *at = &m->now.tensors[t].at;
    for (int i = 0; i < at->count; i++) {
        f->nodes[at->cells[i]] = tape_input(&m->tape, direction[i]);
    }
}

void model_use(model *m, int t) {
    const tensor *used = &m->now.tensors[t];
    if (!used->restricted || !is_recorded(m, t)) {
        return;
    }
    if (used->version_at_start != storage_of(m, t)->version) {
        m->must |= 1U << REFUSED_STALE_VIEW;
    } else if (used->saw_no_grad && !used->cut) {
        m->may |= 1U << REFUSED_LATE_LEAF;
    }
}

int model_view(model *m, int t, const elements *at, bool one_of_several) {
    model_use(m, t);
    tensor view = m->now.tensors[t];
    view.at = *at;
    view.restricted |= one_of_several || m->grad_off;
    view.cut |= m->grad_off;
    view.saw_no_grad = !requires_grad(m, t);
    view.version_at_start = storage_of(m, t)->version;
    return add_tensor(m, view);
}

static unsigned history_refusals(model *m, int t, bool operands_require_grad) {
    if (m->grad_off || !(operands_require_grad || requires_grad(m, t))) {
        return 0;
    }
    return (unsigned)m->now.tensors[t].restricted << REFUSED_RESTRICTED_WRITE | (unsigned)family_of(m, t)->leaf
                                                                                    << REFUSED_LEAF;
}

unsigned model_write_refusals(model *m, int t, bool operands_require_grad) {
    return history_refusals(m, t, operands_require_grad) | (unsigned)overlaps_itself(&m->now.tensors[t].at)
                                                               << REFUSED_SELF_OVERLAP;
}

/* Refusals of a recorded write that the law leaves open. */
static void note_awkward_base(model *m, int t) {
    const family *f = family_of(m, t);
    m->may |= (unsigned)f->leaf_inside << REFUSED_LEAF_INSIDE;
    m->may |= (unsigned)(is_view(m, t) && overlaps_itself(&m->now.tensors[f->base].at)) << REFUSED_OVERLAPPING_BASE;
}

void model_reshape_in_place(model *m, int t, const elements *at) {
    family *f = family_of(m, t);
    m->must |= history_refusals(m, t, false);
    if (is_recorded(m, t)) {
        m->may |= (unsigned)f->leaf_inside << REFUSED_LEAF_INSIDE;
    }
    if (f->leaf && f->base == t) {
        m->may |= 1U << REFUSED_RESHAPED_LEAF;
        f->reshaped = true;
    }
    m->now.tensors[t].at = *at;
    storage_of(m, t)->version++;
}

void model_read_input(model *m, computation *c, int input) {
    int t = c->inputs[input];
    const tensor *read = &m->now.tensors[t];
    operand *o = &c->operands[input];
    model_use(m, t);
    o->shape = read->at.shape;
    o->recorded = is_recorded(m, t);
    o->record = read->cut ? NO_RECORD : family_of(m, t)->record;
    o->storage = family_of(m, t)->storage;
    o->version = storage_of(m, t)->version;
    for (int i = 0; i < read->at.count; i++) {
        o->values[i] = model_read(m, t, i);
    }
}

static void save(record *r, int storage_number, int version) {
    r->saved[r->saved_count].storage = storage_number;
    r->saved[r->saved_count++].version = version;
}

/* Saves the inputs that PyTorch would. An op that overwrites an input that it needs saves a copy. */
static unsigned record_inputs(const computation *c, record *r) {
    unsigned saves = 0;
    for (int i = 0; i < c->input_count; i++) {
        r->parents[i] = c->operands[i].record;
        saves |= c->operands[i].recorded ? c->saves[i] : 0;
    }
    for (int i = c->form == IN_PLACE; i < c->input_count; i++) {
        if (saves >> i & 1) {
            save(r, c->operands[i].storage, c->operands[i].version);
        }
    }
    return saves;
}

int model_compute(model *m, const computation *c, const scalar *results, const elements *fresh) {
    bool recording = false;
    for (int i = 0; i < c->input_count; i++) {
        recording |= c->operands[i].recorded;
    }
    int t = c->form == FRESH ? model_constant(m, fresh, NULL) : c->destination;
    if (c->form == OUT) {
        m->must |= (unsigned)(recording || is_recorded(m, t)) << REFUSED_OUT_WITH_GRAD;
    }
    m->must |= model_write_refusals(m, t, recording);

    family *f = family_of(m, t);
    record r = {.writes = c->form != FRESH, .through_view = is_view(m, t)};
    unsigned saves = recording ? record_inputs(c, &r) : 0;
    const elements *at = &m->now.tensors[t].at;
    for (int i = 0; i < at->count; i++) {
        storage_of(m, t)->values[at->cells[i]] = creal(results[i].value);
        f->nodes[at->cells[i]] = recording ? results[i].node : f->nodes[at->cells[i]];
    }
    storage_of(m, t)->version++;
    if (recording) {
        note_awkward_base(m, t);
        if (saves & SAVES_RESULT) {
            save(&r, f->storage, storage_of(m, t)->version);
        }
        f->record = add_record(m, r);
    }
    return t;
}

reach model_reach(model *m, int t) {
    reach found = {0};
    bool reached[MAX_RECORDS] = {false};
    reached[family_of(m, t)->record] = true;
    for (int i = m->now.last_record; i > NO_RECORD; i--) {
        const record *r = &m->records[i];
        if (!reached[i]) {
            continue;
        }
        for (int k = 0; k < MAX_INPUTS; k++) {
            reached[r->parents[k]] = true;
            found.any_op |= r->parents[k] != NO_RECORD;
        }
        for (int k = 0; k < r->saved_count; k++) {
            found.overwritten |= m->now.storages[r->saved[k].storage].version != r->saved[k].version;
        }
        found.writes |= r->writes;
        found.through_view |= r->through_view;
    }
    return found;
}
