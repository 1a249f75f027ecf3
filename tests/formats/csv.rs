use crate::{planned, read, written};
use tenpool::formats::Format::Csv;
use tenpool::formats::FormatErrorKind::{Ambiguous, Malformed, TooLarge};
use tenpool::formats::{NamedProblem, Place, ReadOptions};
use tenpool::planners::{Buffer, Gap, Memory, Problem};

#[test]
fn every_minimalloc_column_is_read_and_written() {
    let old = "buffer_id,begin,end,size,alignment,hint,gaps,offset\n\
               a,-9,9,64,8,-1,2-3@8:16 -7--5,\n\
               b,0,0,16,1,32,,128\n";
    let named = read(Csv, old).unwrap();
    let a = Buffer::new(-9, 10, 64)
        .with_alignment(8)
        .with_gap(Gap::new(-7, -4))
        .with_gap(Gap::new(2, 4).with_window(8..16));
    assert_eq!(
        named.problem().buffers(),
        [a, Buffer::new(0, 1, 16).with_hint(32).with_offset(128)]
    );
    let new = "id,lower,upper,size,alignment,hint,gaps,offset\n\
               a,-9,10,64,8,-1,-7--4 2-4@8:16,\n\
               b,0,1,16,1,32,,128\n";
    assert_eq!(written(Csv, &named), new);
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let clean = Problem::new([Buffer::new(0, 2, 1_048_576), Buffer::new(-1, 3, 2048)]).unwrap();
    for saved in [
        "\u{feff}id,lower,upper,size\r\nä b,0,2,1048576\r\n-5,-1,3,2048\r\n",
        "id,lower,upper,size\rä b,0,2,1048576\r-5,-1,3,2048",
        "sep=;\nID;Lower;UPPER;Size (bytes)\nä b;0;2;1.048.576\n-5;-1;3;2.048\n",
        "Buffer ID\tStart\tEnd\tSize\nä b\t0\t1\t1 048 576\n-5\t−1\t2\t2048,00\n",
        "Bob's \"trace, of May; id\n\n,,,\nid,lower,upper,size,,\n\nä b,0,2,\"1,048,576\",,\n , ,,\n-5,-1,3,\"2,048\"\n# end\n",
        " id , lower , upper , size \n \"ä b\" ,  0 , 2 , 0x100000\n\"-5\" , -1 , +3 , 2048.0 \n",
        "# columns: name, id, lower, upper, size\nid,lower,upper,size\n# a comment, with \"comma\nä b,0,2,1048576\n #,\"\n-5,-1,3,2048\n",
        "#,id,lower,upper,size,Memory (bytes)\n1,ä b,0,2,1048576,64\n2,-5,-1,3,2048,32\n",
        ",size,owner,upper,id,lower\n0,1048576,\"x,\ny\",2,ä b,0\n1,2048,,3,-5,-1\n",
    ] {
        let named = read(Csv, saved).unwrap_or_else(|error| panic!("{saved:?}: {error}"));
        assert_eq!(named.problem(), &clean, "{saved:?}");
        assert_eq!([named.name(0), named.name(1)], ["ä b", "-5"], "{saved:?}");
    }
}

#[test]
fn broken_and_ambiguous_files_name_the_line_the_column_and_the_cause() {
    let plain = |rows: &str| format!("id,lower,upper,size\r\n\r\n{rows}");
    let with = |column: &str, cell: &str| {
        format!("id,lower,upper,size,{column}\na,0,4,16,{cell}\nb,0,4,16,\n")
    };
    for (text, kind, at, cause) in [
        (plain("a,0,2,1.05E+06"), Ambiguous, (3, 4), "rounded"),
        (plain("a,0,2,\"1,05E+06\""), Ambiguous, (3, 4), "rounded"),
        (plain("a,0,2,1.024"), Ambiguous, (3, 4), "may be 1024"),
        (plain("a,0,2,1.5"), Malformed, (3, 4), "not a whole number"),
        (plain("a,0,2,1,024"), Malformed, (3, 5), "this row has 5"),
        (plain("a,0,2"), Malformed, (3, 4), "this row has 3"),
        (plain("a,,2,8"), Malformed, (3, 2), "empty"),
        (plain(",0,2,8"), Malformed, (3, 1), "empty"),
        (plain("a,0,2,-8"), Malformed, (3, 4), "negative"),
        (
            plain("a,0,2,99999999999999999999"),
            Malformed,
            (3, 4),
            "64 bits",
        ),
        (
            plain("a,0,2,18446744073709551615"),
            Malformed,
            (3, 4),
            "2^62",
        ),
        (
            plain("\"a\nb\",0,2,8\r\nc,3,2,8"),
            Malformed,
            (5, 3),
            "ends before",
        ),
        (plain("a,0,2,8\r\n\r\na,0,2,8"), Ambiguous, (5, 1), "`a`"),
        (
            plain("a,0,2,8\nb,1,2,8\nTotal,1,4,16"),
            Ambiguous,
            (5, 1),
            "sum of the others",
        ),
        (with("note", "\"open"), Malformed, (2, 5), "never closed"),
        (plain("a,0,2,\"8"), Malformed, (3, 4), "never closed"),
        (plain("a,0,2,\"8\"0"), Malformed, (3, 4), "closing quote"),
        (
            plain("\"a,0,2,8\n\"b,0,2,8"),
            Malformed,
            (3, 1),
            "closing quote",
        ),
        (plain("\"a,0,2,8\nb\",0,2,8"), Ambiguous, (3, 1), "stray"),
        (plain("\"# x\na,0,2,8\n\""), Ambiguous, (3, 1), "stray"),
        (
            "id,lower,upper,size,note,offset\na,0,2,8,\",0\nb,0,2,8,\",0\n".into(),
            Ambiguous,
            (2, 5),
            "stray",
        ),
        (
            "id,lower,upper,size,\"note\na,0,2,8,x\"\n".into(),
            Ambiguous,
            (1, 5),
            "stray",
        ),
        (
            plain("a,0,2,8\n#b,0,2,8"),
            Ambiguous,
            (4, 1),
            "quote the id",
        ),
        (with("Memory", "4096"), Ambiguous, (2, 5), "like a size"),
        (with("Memory", "1.5 MiB"), Ambiguous, (2, 5), "like a size"),
        (with("alignment", "0"), Malformed, (2, 5), "zero"),
        (with("hint", "-2"), Malformed, (2, 5), "negative"),
        (with("gaps", "01-Feb"), Malformed, (2, 5), "date"),
        (
            with("gaps", "3-9"),
            Malformed,
            (2, 5),
            "leaves its lifetime",
        ),
        (with("memory", "sram"), Ambiguous, (3, 5), "--memory"),
        (with("END", "3"), Ambiguous, (1, 5), "`upper` and `END`"),
        (
            "id;lower;upper;size\na;0;2;1,024".into(),
            Ambiguous,
            (2, 4),
            "decimal",
        ),
        (
            "id,start,end,size\na,0,9223372036854775807,8".into(),
            Malformed,
            (2, 3),
            "too large",
        ),
        (
            "a,0,2,8\nid,lower,upper,size\n".into(),
            Ambiguous,
            (1, 1),
            "header comes after",
        ),
        (
            "title\nid;lower;upper;bytes\n".into(),
            Malformed,
            (2, 1),
            "lacks size",
        ),
        (String::new(), Malformed, (1, 1), "empty"),
        (plain(&",".repeat(17 << 20)), TooLarge, (3, 1), "16 MiB"),
    ] {
        let error = read(Csv, &text).unwrap_err();
        let place = Place::Text {
            line: at.0,
            column: at.1,
        };
        assert_eq!(
            (error.kind(), error.place()),
            (kind, Some(place)),
            "{error}"
        );
        assert!(error.to_string().contains(cause), "{error}");
    }
    let error = read(Csv, b"id,lower,upper,size\nb\xe4r,0,1,8")
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("line 2, column 2") && error.contains("UTF-8"),
        "{error}"
    );
}

#[test]
fn padding_does_not_hide_a_quote() {
    let text =
        "id,lower,upper,size\n \"a,b\" ,0,2,8\n\t\"a \"\"x\"\" b\",0,2, \"8\"\n5\" disk,0,2,8";
    let named = read(Csv, text).unwrap();
    assert_eq!(
        [0, 1, 2].map(|index| named.name(index)),
        ["a,b", "a \"x\" b", "5\" disk"]
    );
}

#[test]
fn too_many_rows_are_refused_before_any_is_read() {
    let text = format!("id,lower,upper,size\n{}", "x\n".repeat(10_000_001));
    assert_eq!(read(Csv, text).unwrap_err().kind(), TooLarge);
}

#[test]
fn names_stay_text_and_ordinary_ones_stay_unchanged() {
    let cases = [
        ("-5", "-5"),
        ("+1.5", "+1.5"),
        ("/conv1/Conv:0", "/conv1/Conv:0"),
        ("'quoted'", "'quoted'"),
        ("#b", "\"#b\""),
        ("=1+1", "'=1+1"),
        ("'=1+1", "''=1+1"),
        ("-2+3", "'-2+3"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("\t=1", "\"'\t=1'\""),
        ("a;=1", "\"a;=1\""),
    ];
    for (name, cell) in cases {
        let named =
            NamedProblem::new(Problem::new([Buffer::new(0, 1, 8)]).unwrap(), [name]).unwrap();
        let text = written(Csv, &named);
        assert_eq!(text, format!("id,lower,upper,size\n{cell},0,1,8\n"));
        assert_eq!(read(Csv, text).unwrap().name(0), name);
    }
}

#[test]
fn a_plan_is_the_rows_plus_memory_and_offset() {
    let mut options = ReadOptions::default();
    options.memories = vec![
        ("sram".into(), Memory::new(16)),
        ("dram".into(), Memory::UNLIMITED),
    ];
    let text = "id,lower,upper,size,memory,=by\na,0,2,16,,=me\nb,0,2,8,dram,you\n";
    let named = Csv.read_problem(text.as_bytes(), &options).unwrap();
    let mut out = Vec::new();
    Csv.write_plan(&mut out, &named, &planned(&named)).unwrap();
    let expected =
        "id,lower,upper,size,memory,'=by,offset\na,0,2,16,sram,'=me,0\nb,0,2,8,dram,you,0\n";
    assert_eq!(str::from_utf8(&out).unwrap(), expected);

    let (_, plan) = Csv.read_plan(&out, &ReadOptions::default()).unwrap();
    assert_eq!((plan.memory(0), plan.memory(1)), (0, 1));
    let error = Csv
        .read_problem(text.replace("dram", "flash").as_bytes(), &options)
        .unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("line 3, column 5: memory: `flash`"),
        "{error}"
    );
    let other = read(Csv, "id,lower,upper,size\n").unwrap();
    assert!(Csv.write_plan(&mut out, &other, &planned(&named)).is_err());
}
