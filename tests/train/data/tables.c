/* CSV and TSV as people save them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uchar.h>

#include "tests/train/data/files.h"
#include "train/data/number.h"

static const wk_strings SIZES = {(const char *const[]){"Größe", "leaf_width"}, 2};

/* Every spelling of the sample table must give this. */
static void assert_sample_table(const char *path, const wk_table_options *options) {
    wk_table *table = wk_table_read(path, options);
    assert_equal(wk_table_numbers(table, SIZES, WK_F64), TENSOR(WK_F64, WK_INTS(3, 2), 1234.5, 2, -0.25, 3.125, 7, 4));
    wk_strings classes = wk_table_classes(table, "kind");
    assert_values(wk_table_targets(table, "kind", classes), 1, 0, 1);
    wk_table_free(table);
    ck_assert_uint_eq(classes.n, 2);
    ck_assert_str_eq(classes.v[0], "ash");
    ck_assert_str_eq(classes.v[1], "érable");
}

#define HEADER "Größe,leaf_width,kind\n"
#define ROWS "1234.5,2,érable\n-0.25,3.125,ash\n7,4,érable\n"

static const char *const SPELLINGS[] = {
    HEADER ROWS,
    "\xEF\xBB\xBF" HEADER ROWS,
    "Größe,leaf_width,kind\r\n1234.5,2,érable\r-0.25,3.125,ash\n7,4,érable",
    "Größe;leaf_width;kind\n1234,5;2;érable\n-0,25;3,125;ash\n7;4;érable\n",
    "Größe;leaf_width;kind\n1.234,5;2;érable\n-0,25;3,125;ash\n7;4;érable\n",
    "Größe;leaf_width;kind\n1\u00A0234,5;2;érable\n\u22120,25;3,125;ash\n7;4;érable\n",
    "Größe;leaf_width;kind\n1'234.5;2;érable\n-.25;3.125;ash\n7;4;érable\n",
    "Größe\tleaf_width\tkind\n1234,5\t2\térable\n-0,25\t3,125\tash\n7\t4\térable\n",
    "Größe | leaf_width | kind\n1.2345E+3 | +2 | érable\n-25e-2 | 3.125 | ash\n7. | 4.0 | érable\n",
    "sep=;\nGröße;leaf_width;kind\n1234.5;2;érable\n-0.25;3.125;ash\n7;4;érable\n",
    "\"Größe\", \"leaf_width\", \"kind\"\n\"1,234.5\", \"2\", \" érable\"\n-0.25,3.125,\"ash\"\n7,4,érable\n",
    HEADER "\"1234,5\",2,érable\n\"-0,25\",\"3,125\",ash\n7,4,érable\n",
    "GRÖSSE ,Leaf Width,KIND\n" ROWS,
    "Gro\u0308ße,leaf_width,kind\n1234.5,2,e\u0301rable\n-0.25,3.125,ash\n7,4,érable\n",
    "Gr\xF6\xDF"
    "e,leaf_width,kind\n1234.5,2,\xE9rable\n-0.25,3.125,ash\n7,4,\xE9rable\n\x1A",
    "Trees of the park,,\n,,\n" HEADER ROWS,
    "Trees; a survey\n" HEADER ROWS,
    "Trees, north side, by kind\n\n" HEADER ROWS,
    "Exported,2031-05-06\n" HEADER ROWS,
    "# Source: the park\n# Units: cm\n" HEADER ROWS "# The end\n",
    "Sizes,,Tree\n" HEADER ROWS,
    "# " HEADER ROWS,
    "\n\n" HEADER "\n1234.5,2,érable\n  \n,,\n-0.25,3.125,ash\n7,4,érable\n,,\n\n",
    "Größe,leaf_width,kind,\n1234.5,2,érable,\n-0.25,3.125,ash\n7,4,érable,,\n",
    ",kind,leaf_width,Größe\n0,érable,2,1234.5\n1,ash,3.125,-0.25\n2,érable,4,7\n",
    "note,Größe,leaf_width,kind\n\"a; \"\"b\"\",\nc\",1234.5,2,érable\n5\" deep,-0.25,3.125,ash\n,7,4,érable\n",
};

TEST_EACH(a_table_as_people_save_it_reads_like_a_clean_one, COUNT_OF(SPELLINGS)) {
    wk_table_options options = WK_TABLE_DEFAULTS;
    assert_sample_table(write_text("a.csv", SPELLINGS[_i]), &options);
    options.known_column = "kind";
    assert_sample_table("a.csv", &options);
}

TEST_EACH(utf16_reads_in_either_order_with_or_without_its_mark, 4) {
    static const char16_t TEXT[] = u"\uFEFF\U0001F333 Trees\r\n" HEADER ROWS;
    char bytes[sizeof TEXT];
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (char)(TEXT[i / 2] >> 8 * ((i + (size_t)_i) % 2));
    }
    size_t start = _i & 2;
    assert_sample_table(write_bytes("a.csv", bytes + start, sizeof bytes - 2 - start), NULL);
    wk_table_read(write_bytes("a.csv", bytes, sizeof bytes - 3), NULL);
    assert_error(WK_ERROR_FORMAT, "damaged");
}

TEST(options_settle_what_cannot_be_found) {
    wk_table_options options = {sizeof options, ' ', '.', 3, NULL};
    assert_sample_table(
        write_text("a.txt", "1 2 3\n\nGröße leaf_width kind\n1234.5 2 érable\n-0.25 3.125 ash\n7 4 érable"), &options);
    options = (wk_table_options){sizeof options, 0, ',', WK_HEADER_NONE, NULL};
    wk_table *table = wk_table_read(write_text("a.csv", "1.500;2\n3;4\n"), &options);
    assert_values(wk_table_numbers(table, (wk_strings){(const char *const[]){"2", "1"}, 2}, WK_F32), 2, 1500, 4, 3);
    wk_table_free(table);
}

TEST(a_known_column_finds_a_header_of_numbers) {
    wk_table_options options = WK_TABLE_DEFAULTS;
    options.known_column = "Kind";
    wk_table *table = wk_table_read(write_text("a.csv", "Spectra\n400,500,kind\n1,true,a\n2,FALSE,b\n"), &options);
    assert_values(wk_table_numbers(table, (wk_strings){wk_table_columns(table).v, 2}, WK_F32), 1, 1, 2, 0);
    wk_table_free(table);
}

static const char *const FAULTS[][3] = {
    {"Title\n\nx,kind\n1,a\n\n,b\n2,a\n", "row 6, column 1 ('x')", "the empty cell is a missing value"},
    {"x,kind\n1,a\nNaN,b\n", "row 3, column 1", "'NaN' is a missing value"},
    {"x,kind\n1,a\n#DIV/0!,b\n", "row 3, column 1", "missing value"},
    {"x,kind\n1,a\nabout 5,b\n", "row 3, column 1", "'about 5' is not a number"},
    {"x,kind\n1,a\n5 kg,b\n", "row 3, column 1", "not a number"},
    {"x,kind\n1,a\ninf,b\n", "row 3, column 1", "not a number"},
    {"x,kind\n1,a\n0x10,b\n", "row 3, column 1", "not a number"},
    {"x,kind\n1,a\n1e39,b\n", "row 3, column 1", "too large for float32"},
    {"x,kind\ncm,-\n1,a\n", "row 2, column 1", "'cm' is not a number"},
    {"x;kind\n1,5;a\n2,5;a\n3.5;b\n", "row 4, column 1", "has a decimal point"},
    {"x;kind\n7;a\n1.234;b\n", "row 3, column 1", "decimals or thousands"},
    {"x,kind\n7,a\n\"1,234\",b\n", "row 3, column 1", "decimals or thousands"},
    {"x,y,z,kind\n1.001,1.002,1.003,a\n1.004,1.005,1.006,a\n1.007,1.008,1.009,a\n1.010,1.011,1.012,\"1,2\"\n",
     "row 2, column 1", "decimals or thousands"},
    {"x,kind\n1,a\n2,\n", "row 3, column 2 ('kind')", "missing label"},
    {"x,kind\n1,a\n2,NA\n", "row 3, column 2", "missing label"},
    {"x,kind\n1,a\n2,5,b\n3,a\n", "row 3 has 3 cells", "row 1 has 2"},
    {"x,kind,\n1,a,\n2,5,b,\n3,a,\n", "row 3 has 4 cells", "row 1 has 3"},
    {"x,y,kind\n1,2,a\n1,2,a\n1,2", "row 4 has 2 cells", "missing"},
    {"x,kind\n1,\"a\n2,b\n", "row 2, column 2", "never closes"},
    {"x,kind\n1,\"a\"b\n", "row 2, column 2", "closing quote"},
    {"kind,x\na,1\nb,2\nTotal,3\n", "row 4, column 1", "totals"},
    {"x,X,x,kind\n1,2,3,a\n", "column 1 or column 3", "'x'"},
    {"1,2,a\n3,4,b\n", "no header", "row 1"},
    {"x,kind\n", "no row of data", "header"},
    {" \n,,\n", "is empty", "'a.csv'"},
    {"PK\3\4\n", "workbook", "CSV"},
};

TEST_EACH(a_fault_gets_a_message_with_its_place, COUNT_OF(FAULTS)) {
    wk_table *table = wk_table_read(write_text("a.csv", FAULTS[_i][0]), NULL);
    wk_table_numbers(table, (wk_strings){(const char *const[]){"x"}, 1}, WK_F32);
    wk_table_classes(table, "kind");
    wk_table_free(table);
    assert_error(WK_ERROR_FORMAT, "'a.csv'", FAULTS[_i][1], FAULTS[_i][2]);
}

TEST(columns_are_found_exactly_first_and_described) {
    wk_table *table = wk_table_read(write_text("a.csv", "t,T,Вид,on,day,mass\n1,2,oak,true,2031-01-02,?\n"), NULL);
    ck_assert(wk_table_find_column(table, "t") == 0 && wk_table_find_column(table, "T") == 1);
    ck_assert_int_eq(wk_table_find_column(table, "вИД"), 2);
    for (int64_t column = 0; column < 6; column++) {
        ck_assert(wk_table_is_text(table, column) == (column == 2));
    }
    ck_assert_str_eq(wk_table_cell(table, 0, 4), "2031-01-02");
    ck_assert_int_eq(wk_table_find_column(table, "kind"), -1);
    assert_error(WK_ERROR_NOT_FOUND, "no column 'kind'", "'t', 'T', 'Вид'");
    ck_assert(!wk_table_cell(table, 1, 0));
    assert_error(WK_ERROR_INDEX, "(1, 0)");
    wk_table_free(table);
}

TEST(classes_put_whole_numbers_in_their_order) {
    wk_table *table = wk_table_read(write_text("a.csv", "kind\nb\n10\n2\n-1\nB\n2\n02\n"), NULL);
    assert_values(wk_table_targets(table, "kind", wk_table_classes(table, "kind")), 5, 2, 1, 0, 4, 1, 3);
    wk_table_targets(table, "kind", (wk_strings){(const char *const[]){"10", "b"}, 2});
    assert_error(WK_ERROR_FORMAT, "row 4", "'2' is not one of the classes");
    wk_table_free(table);
}

TEST(numbers_round_as_strtod_does) {
    char text[1024];
    for (int i = 0; i < 20000; i++) {
        uint64_t bits = wk_generator_next(NULL);
        double value = ldexp((double)(bits >> 11), i % 2 ? (int)(bits % 2040) - 1120 : (int)(bits % 80) - 80);
        snprintf(text, sizeof text, i % 3 ? "%.*g" : "%.*f", 1 + i % 23, value);
        if (!wki_parse_number(text, '.', &value) || value != strtod(text, NULL)) {
            ck_abort_msg("%s gives %a", text, value);
        }
    }
    /* Halfway between two doubles, but for a digit far out. */
    double value = 0;
    snprintf(text, sizeof text, "9007199254740993.%0900d", 1);
    ck_assert(wki_parse_number(text, '.', &value) && value == 9007199254740994.0);
    ck_assert(wki_parse_number("1e-99999999999999999999999", '.', &value) && value == 0);
}

static const char *const LABELS[][2] = {
    {"oak", "oak"},        {"7", "7"},
    {"-1", "-1"},          {"B12", "B12"},
    {"May", "May"},        {"=1+2", "'=1+2"},
    {"+A", "'+A"},         {"-x", "'-x"},
    {"@home", "'@home"},   {"007", "'007"},
    {"1-2", "'1-2"},       {"1E5", "'1E5"},
    {"MAR1", "'MAR1"},     {"1.10", "'1.10"},
    {"NA", "'NA"},         {"'tis", "'tis"},
    {"'=1", "''=1"},       {"a;b", "\"a;b\""},
    {"a\nb", "\"a\nb\""},  {"=A(\"b\")", "\"'=A(\"\"b\"\")\""},
    {"\t=1", "\"'\t=1\""}, {"123456789012345678", "'123456789012345678"},
};

TEST_EACH(a_written_label_stays_text_and_reads_back, COUNT_OF(LABELS)) {
    FILE *file = fopen("a.csv", "w");
    ck_assert(file && fputs("kind\n", file) >= 0);
    wk_csv_write_label(file, LABELS[_i][0]);
    fclose(file);
    ck_assert_str_eq(read_file("a.csv", NULL) + strlen("kind\n"), LABELS[_i][1]);
    wk_table *table = wk_table_read("a.csv", NULL);
    wk_strings classes = wk_table_classes(table, "kind");
    wk_table_free(table);
    assert_ok();
    ck_assert_str_eq(classes.v[0], LABELS[_i][0]);
}

static void use_table(void *path) {
    wk_table_options options = WK_TABLE_DEFAULTS;
    options.known_column = "kind";
    wk_table *table = wk_table_read(path, &options);
    wk_table_numbers(table, SIZES, WK_F32);
    wk_table_targets(table, "kind", wk_table_classes(table, "kind"));
    wk_table_free(table);
}

TEST(any_allocation_for_a_table_may_fail) {
    write_text("a.csv", HEADER ROWS);
    ck_assert_int_gt(test_fail_each_allocation(use_table, "a.csv"), 15);
}

static size_t peak_for_rows(int rows) {
    FILE *file = fopen("a.csv", "w");
    ck_assert(file && fputs(HEADER, file) >= 0);
    for (int row = 0; row < rows; row++) {
        fprintf(file, "%06d.5,2,kind %06d\n", row, row / 2);
    }
    fclose(file);
    wk_scope scope = wk_scope_begin();
    wk_memory_reset_peak(WK_CPU);
    use_table("a.csv");
    wk_scope_end(scope, NULL);
    return wk_memory_stat(WK_CPU, WK_MEMORY_PEAK_BYTES);
}

TEST(ten_times_the_rows_take_ten_times_the_memory) {
    size_t usual = peak_for_rows(5000);
    ck_assert_uint_lt(peak_for_rows(50000), 12 * usual);
}
