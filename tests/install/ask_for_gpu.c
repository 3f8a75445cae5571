/* Prints what a program hears when it asks for a GPU. */
#include <stdio.h>
#include <wick/wick.h>

int main(void) {
    puts(wk_zeros(WK_INTS(1), WK_F32, WK_CUDA(0)) ? "there is a GPU" : wk_error_message());
    return 0;
}
