/* Rows for losses.h. */
#include "tests/core/ops/table.h"

OP(cross_entropy, FRESH,
   (T(a), T(b), &(wk_cross_entropy_options){sizeof(wk_cross_entropy_options), INT(c), T(d), INT(e), REAL(f)}),
   "F.cross_entropy(a, b, d, reduction=('mean', 'sum', 'none')[c], ignore_index=e, label_smoothing=f)",
   "[4,3] below3[4] 0 none -100 0; [4,3] i64[4]=0,1,2,1 0 const.pos[3] 1 0.25; [4,3] below3[4] 1 const.pos[3] -100 0;"
   "[3,3] i64[3]=2,-100,0 2 none -100 0.25; [3,3] u8[3]=2,1,0 0 none -100 0; [3] below3[] 0 none -100 0;"
   "[3] below3[] 2 const.pos[3] -100 0.5; [2,3,2] below3[2,2] 0 const.pos[3] 0 0.25;"
   "[2,3,1,2] below3[2,1,2] 2 none -100 0; [0,3] below3[0] 0 none -100 0; [0,3] below3[0] 1 none -100 0;"
   "[2,2]=1,2,3,4 i64[2]=1,1 0 none 1 0; [2,3]=1024,1016,-inf,-1024,0,2 i64[2]=1,0 2 none -100 0;"
   "large: [130,517] below97[130] 0 const.pos[517] 5 0.125; large: [3,11,35] below11[3,35] 2 none -100 0;"
   "refused: [2,3] i64[2]=0,3 0 none -100 0; refused: [2,3] i64[2]=-1,0 0 none -100 0;"
   "refused: [2,3] below3[3] 0 none -100 0; refused: [2,3] below3[2] 0 const[2] -100 0;"
   "refused: [2,3] below3[2] 0 none -100 1.5; refused: [2,3] below3[2] 3 none -100 0; refused: [2,3] [2] 0 none -100 0;"
   "[2,3] pos[2,3] 0 none -100 0; [2,3] pos[2,3] 1 pos[3] -100 0.25; [2,3,2] pos[2,3,2] 0 const.pos[3] -100 0.25;"
   "[3] pos[3] 2 none -100 0; [2,3,1,2] pos[2,3,1,2] 2 none -100 0.5; [0,3] [0,3] 0 none -100 0;"
   "large: [13,67] pos[13,67] 0 const.pos[67] -100 0.125; refused: [2,3] pos[2,3] 0 none 1 0;"
   "refused: [2,3] pos[2,3] 0 const[2] -100 0; refused: [2,3] pos[1,3] 0 none -100 0",
   .saves_more = true);

#define REDUCTION "reduction=('mean', 'sum', 'none')[c]"

OP(nll_loss, FRESH, (T(a), T(b), &(wk_nll_loss_options){sizeof(wk_nll_loss_options), INT(c), T(d), INT(e)}),
   "F.nll_loss(a, b, d, " REDUCTION ", ignore_index=e)",
   "[4,3] below3[4] 0 none -100; [4,3] i64[4]=0,1,2,1 0 const.pos[3] 1; [4,3] below3[4] 1 const.pos[3] -100;"
   "[3,3] i64[3]=2,-100,0 2 none -100; [3,3] u8[3]=2,1,0 0 none -100; [3] below3[] 2 const.pos[3] -100;"
   "[2,3,2] below3[2,2] 0 const.pos[3] 0; [0,3] below3[0] 0 none -100; [2,2]=1,2,3,4 i64[2]=1,1 0 const.pos[2] 1;"
   "[2,2]=nan,inf,-inf,4 i64[2]=7,1 0 none 7; large: [13,101] below97[13] 0 const.pos[101] 5;"
   "refused: [2,3] i64[2]=0,3 0 none -100; refused: [2,3] i64[2]=-1,0 0 none -100; refused: [2,3] below3[3] 0 none "
   "-100;"
   "refused: [2,3] below3[2] 0 const[2] -100; refused: [2,3] below3[2] 3 none -100; refused: [2,3] pos[2,3] 0 none "
   "-100");

#define DISTANCE(delta, beta) (T(a), T(b), &(wk_loss_options){sizeof(wk_loss_options), INT(c), delta, beta})
#define PAIRS(dtype, rest) \
    "mixed: [2,3] [2,3] 0" rest "; [2,3] " dtype "[2,3] 1" rest "; [2,3] " dtype "[2,3] 2" rest "; [] [] 0" rest \
    "; [0,3] [0,3] 0" rest "; [4]=1,2,inf,-3 [4]=1,1.5,0,-1 2" rest "; large: [5,67] [5,67] 0" rest \
    "; refused: [2] [3] 0" rest "; refused: [2] [2] 3" rest "; stricter: [2,1] [2] 0" rest

OP(mse_loss, FRESH, DISTANCE(1, 1), "F.mse_loss(a, b, " REDUCTION ")", PAIRS("", ""));
OP(l1_loss, FRESH, DISTANCE(1, 1), "F.l1_loss(a, b, " REDUCTION ")", PAIRS("f64", "") "; stricter: u8[2] u8[2] 1");
OP(huber_loss, FRESH, DISTANCE(REAL(d), 1), "F.huber_loss(a, b, " REDUCTION ", delta=d)",
   PAIRS("", " 1.3") "; refused: [2] [2] 0 0");
OP(smooth_l1_loss, FRESH, DISTANCE(1, REAL(d)), "F.smooth_l1_loss(a, b, " REDUCTION ", beta=d)",
   PAIRS("", " 1.3") "; [3] [3] 0 0; refused: [2] [2] 0 -1");

OP(kl_div, FRESH, (T(a), T(b), &(wk_kl_div_options){sizeof(wk_kl_div_options), INT(c), INT(d)}),
   "F.kl_div(a, b, reduction=('mean', 'sum', 'none', 'batchmean')[c], log_target=bool(d))",
   "[2,3] pos[2,3] 3 0; [2,3] pos[2,3] 0 0; [2,3] [2,3] 1 1; [2,3] [2,3] 2 1; [] pos[] 3 0; [0,3] [0,3] 1 0;"
   "[2]=-1,-2 const[2]=0,1 2 0; large: [5,67] pos[5,67] 3 0; refused: [2] [3] 0 0; refused: [2] [2] 4 0; stricter: "
   "[2,1] pos[2] 0 0");

OP(binary_cross_entropy_with_logits, FRESH, (T(a), T(b), &(wk_bce_options){sizeof(wk_bce_options), INT(c), T(d), T(e)}),
   "F.binary_cross_entropy_with_logits(a, b, d, " REDUCTION ", pos_weight=e)",
   "[2,3] pos[2,3] 0 none none; [2,3] pos[2,3] 1 const.pos[2,1] none; [2,3] pos[2,3] 2 const.pos[2,3] const.pos[3];"
   "[] pos[] 0 none const.pos[]; [0,3] [0,3] 0 none none; [5]=-800,800,-800,800,0 [5]=0,0,1,1,0.5 2 none none;"
   "large: [5,67] pos[5,67] 0 none const.pos[67]; refused: [2,1] [2] 0 none none; refused: [2] [2] 3 none none;"
   "refused: [2] [2] 0 const[3] none; refused: [2] [2] 0 none const[2,2]");
