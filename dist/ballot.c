/* Ballots, their verdict, and the words for it. */
#include "dist/ballot.h"

#include <stdio.h>
#include <string.h>

enum { MAX_CAMPS = 4 /* that a message lists */, LONGEST_RANGE = 32 /* characters, with room for an ellipsis */ };

wki_ballot wki_ballot_for(const char *what, uint64_t fingerprint) {
    wki_ballot ballot = {.fingerprint = wk_error() ? 0 : fingerprint, .has_error = wk_error() != WK_OK};
    const char *text = wk_error() ? wk_error_message() : what;
    memcpy(ballot.text, text, strnlen(text, sizeof ballot.text - 1));
    return ballot;
}

static bool are_same(const wki_ballot *a, const wki_ballot *b) {
    return a->fingerprint == b->fingerprint && a->has_error == b->has_error &&
           strncmp(a->text, b->text, sizeof a->text) == 0;
}

bool wki_ballots_agree(const wki_ballot *ballots, int count) {
    for (int rank = 1; rank < count; rank++) {
        if (!are_same(&ballots[rank], &ballots[0])) {
            return false;
        }
    }
    return !ballots[0].has_error;
}

wki_text wki_ranks_text(int count, bool (*chosen)(int rank, const void *user), const void *user) {
    char list[sizeof(wki_text) - sizeof "ranks"] = "";
    size_t length = 0;
    int found = 0;
    for (int first = 0; first < count; first++) {
        if (!chosen(first, user)) {
            continue;
        }
        if (length + LONGEST_RANGE > sizeof list) {
            snprintf(list + length, sizeof list - length, ", ...");
            break;
        }
        int last = first;
        while (last + 1 < count && chosen(last + 1, user)) {
            last++;
        }
        length += (size_t)snprintf(list + length, sizeof list - length, "%s %d", found ? "," : "", first);
        if (last > first) {
            length += (size_t)snprintf(list + length, sizeof list - length, last > first + 1 ? "-%d" : ", %d", last);
        }
        found += last - first + 1;
        first = last;
    }
    wki_text text;
    snprintf(text.text, sizeof text.text, "%s%s", found == 1 ? "rank" : "ranks", list);
    return text;
}

/* The ranks that sent what one of them did. */
typedef struct {
    const wki_ballot *ballots;
    int leader;
} camp;

static bool is_in_camp(int rank, const void *user) {
    const camp *c = user;
    return are_same(&c->ballots[rank], &c->ballots[c->leader]);
}

static wk_status fail_mismatch(const wki_ballot *ballots, int count) {
    char message[MAX_CAMPS * (sizeof(wki_text) + sizeof(wki_ballot) + 64)];
    size_t length = 0;
    int leaders[MAX_CAMPS], camps = 0;
    for (int rank = 0; rank < count && camps < MAX_CAMPS; rank++) {
        bool is_new = true, sounds_same = false;
        for (int i = 0; i < camps; i++) {
            is_new = is_new && !are_same(&ballots[rank], &ballots[leaders[i]]);
            sounds_same = sounds_same || !strncmp(ballots[rank].text, ballots[leaders[i]].text, sizeof ballots->text);
        }
        if (is_new) {
            length +=
                (size_t)snprintf(message + length, sizeof message - length, "%s%s asked for %.*s%s", camps ? "; " : "",
                                 wki_ranks_text(count, is_in_camp, &(camp){ballots, rank}).text,
                                 (int)sizeof ballots->text, ballots[rank].text, sounds_same ? ", but another one" : "");
            leaders[camps++] = rank;
        }
    }
    return wki_fail(WK_ERROR_MISMATCH, "the ranks disagree: %s", message);
}

wk_status wki_fail_ballots(const wki_ballot *ballots, int count) {
    for (int rank = 0; rank < count; rank++) {
        if (ballots[rank].has_error) {
            return wki_fail(WK_ERROR_RANK, "%s failed: %.*s",
                            wki_ranks_text(count, is_in_camp, &(camp){ballots, rank}).text, (int)sizeof ballots->text,
                            ballots[rank].text);
        }
    }
    return fail_mismatch(ballots, count);
}
