/* What the macros are made of in C++, which has no compound literals. Programs name nothing in here. */
#ifndef WICK_CXX_H
#define WICK_CXX_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C++" { /* even if the program wraps its includes in extern "C" */
namespace wk_detail {

/* A constructor, since braces evaluate its arguments in order, as they would not a function's. */
template <typename Ints> struct ints {
    Ints value;
    template <typename... T>
    constexpr explicit ints(T... items) : value{static_cast<int>(sizeof...(T)), {static_cast<int64_t>(items)...}} {
        static_assert(sizeof...(T) * sizeof(int64_t) <= sizeof value.v, "WK_INTS takes at most WK_MAX_RANK values");
    }
};

struct any_list {
    size_t n;
    explicit any_list(size_t count) : n(count) {
    }
};

/* Owns the items that a List borrows. */
template <typename List, typename Item, size_t Count> struct list : any_list {
    Item v[Count];
    explicit list(const Item (&items)[Count]) : any_list(Count), v() {
        for (size_t i = 0; i < Count; i++) {
            v[i] = items[i];
        }
    }
    operator List() const
#ifdef __clang__
        [[clang::lifetimebound]]
#endif
    {
        return List{v, n};
    }
};

template <typename List, typename Item, size_t Count> list<List, Item, Count> make_list(const Item (&items)[Count]) {
    return list<List, Item, Count>(items);
}

} // namespace wk_detail
}

/* Assigning a temporary list would leave it dangling at once. Keep it in an auto variable, and assign that. */
#define WK_NO_TEMPORARIES void operator=(::wk_detail::any_list &&) = delete;
#else
#define WK_NO_TEMPORARIES
#endif

#endif
