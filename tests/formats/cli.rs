use serde_json::{Value, json};
use std::fs;
use std::process::Command;
use tempfile::TempDir;

const PROBLEM: &str = "id,lower,upper,size\na,0,2,1024\nb,1,3,512\nc,2,4,1024\n";

struct Folder(TempDir);

impl Folder {
    fn with(input: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::write(folder.0.path().join("in.csv"), input).unwrap();
        folder
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tenpool"));
        command.current_dir(self.0.path()).args(line.split(' '));
        command
    }

    /// Standard output, then standard error.
    fn text(&self, line: &str, status: i32) -> (String, String) {
        let output = self.command(line).output().unwrap();
        let [out, errors] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{line}: {errors}");
        assert_eq!(errors.is_empty(), status == 0, "{line}: {errors}");
        (out, errors)
    }

    fn json(&self, line: &str, status: i32) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json"), status).0).unwrap()
    }

    fn file(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.0.path().join(name)).ok()
    }
}

#[test]
fn a_plan_in_either_format_verifies() {
    let folder = Folder::with(PROBLEM);
    for out in ["out.csv", "OUT.JSON"] {
        for line in [
            format!("plan in.csv --output {out} --effort fast --threads 1"),
            format!("verify {out}"),
        ] {
            let result = folder.json(&line, 0);
            assert_eq!(
                [
                    &result["arena_bytes"],
                    &result["lower_bound"],
                    &result["optimal"]
                ],
                [&json!(1536), &json!(1536), &json!(true)]
            );
            assert!(result["seconds"].is_f64());
        }
    }
}

#[test]
fn minimallocs_flags_are_accepted() {
    let folder = Folder::with(PROBLEM);
    for timeout in ["10s", "1m30s", "500ms", "2.5", "inf"] {
        folder.text(&format!("plan --input=in.csv --output=out.csv --capacity=1536 --timeout={timeout} --validate"), 0);
    }
    assert!(
        folder
            .file("out.csv")
            .unwrap()
            .starts_with("id,lower,upper,size,offset\na,0,2,1024,")
    );
}

#[test]
fn minimallocs_switches_are_accepted_as_abseil_spells_them() {
    let folder = Folder::with(PROBLEM);
    for flags in [
        "--novalidate --minimize_capacity --nominimize_capacity --noprint_solution",
        "--validate=false --validate --minimize_capacity=1 --print_solution=false",
        "--canonical_only --nosection_inference --dynamic_ordering=false --nocheck_dominance",
        "--unallocated_floor=true --nostatic_preordering --dynamic_decomposition=0",
        "-nomonotonic_floor -hatless_pruning --preordering_heuristics=WAT,TAW",
        "--preordering_heuristics TWA -timeout 5s",
    ] {
        let line = format!("plan -input=in.csv -output=out.csv -capacity=2048 {flags}");
        assert_eq!(folder.json(&line, 0)["arena_bytes"], 1536);
        fs::remove_file(folder.0.path().join("out.csv")).unwrap();
    }
    let (_, refusal) = folder.text("plan in.csv --print_solution", 2);
    assert!(refusal.contains("--report plan.svg"), "{refusal}");
    folder.text("plan in.csv --nocapacity", 2);
    folder.text("plan in.csv --minimize_capacity=maybe", 2);
}

/// The heuristics put the small buffer first, and the least arena has it last.
const PADDED: &str = "id,lower,upper,size,alignment\na,0,1,1,64\nb,0,1,60,64\nc,0,1,64,64\n";

#[test]
fn minimize_capacity_searches_on_below_the_capacity() {
    let folder = Folder::with(PADDED);
    let arena = |flags: &str| {
        let result = folder.json(&format!("plan in.csv --capacity=999{flags}"), 0);
        result["arena_bytes"].as_u64().unwrap()
    };
    assert!(arena("") > 129);
    assert_eq!(arena(" --minimize_capacity"), 129);
    assert_eq!(arena(" --minimize_capacity=false"), arena(""));
    folder.text("plan in.csv --capacity=128 --minimize_capacity", 3);
}

#[test]
fn more_time_is_advised_only_when_time_ran_out() {
    let folder = Folder::with("id,lower,upper,size,alignment\na,0,1,100,64\nb,0,1,100,64\n");
    let split = "plan in.csv --memory sram=256 --memory dram --capacity 200";
    assert_eq!(folder.json(split, 0)["arena_bytes"], 200);
    let advises = |flags: &str, advice: &str| {
        let (summary, _) = folder.text(&format!("plan in.csv --capacity 200{flags}"), 3);
        summary.contains(advice)
    };
    assert!(!advises("", "--time-limit"));
    assert!(advises(" --time-limit 0", "a longer --time-limit"));
    assert!(!advises(" --effort fast", "--time-limit"));
    assert!(advises(" --effort fast", "does not search"));
}

#[test]
fn a_bound_under_streams_is_not_said_to_be_live_at_one_step() {
    let folder = Folder::with(PROBLEM);
    let problem = r#"{"format": "tenpool-problem", "version": 1,
        "steps": {"count": 2, "edges": []},
        "buffers": [{"id": "a", "lower": 0, "upper": 1, "size": 8},
                    {"id": "b", "lower": 1, "upper": 2, "size": 8}]}"#;
    fs::write(folder.0.path().join("in.json"), problem).unwrap();
    assert_eq!(folder.json("plan in.json", 0)["lower_bound"], 16);
    let (summary, _) = folder.text("plan in.json", 0);
    assert!(summary.contains("streams may hold at once"), "{summary}");
}

#[test]
fn memories_that_differ_only_in_case_are_not_taken_for_two() {
    for other in ["DRAM", "Dram", "d ram"] {
        let folder = Folder::with(&format!(
            "id,lower,upper,size,offset,memory\na,0,2,8,0,dram\nb,1,3,8,0,{other}\n"
        ));
        for command in ["verify in.csv", "plan in.csv"] {
            let (_, error) = folder.text(command, 1);
            for part in ["line 3", "`dram`", &format!("`{other}`"), "differ only in"] {
                assert!(error.contains(part), "{error}");
            }
        }
    }
    let folder = Folder::with("id,lower,upper,size,memory\na,0,2,8,dram\nb,1,3,8,DRAM\n");
    folder.text("plan in.csv --memory dram --memory DRAM -o out.json", 0);
    let (summary, _) = folder.text("verify out.json", 0);
    assert!(summary.contains("differ only in case"), "{summary}");
}

#[test]
fn what_does_not_fit_is_explained_and_writes_no_plan() {
    let folder = Folder::with(PROBLEM);
    folder.text("plan in.csv --capacity 1.5KiB", 0);
    let result = folder.json(
        "plan in.csv --capacity 1.5kB --output out.csv --report why.svg",
        3,
    );
    let expected = json!({"proved": true, "capacity": 1500, "missing_bytes": 36, "step": 1, "memory": null, "buffers": ["a", "b"]});
    assert_eq!(result["does_not_fit"], expected);
    assert_eq!(folder.file("out.csv"), None);
    assert_eq!(
        folder
            .file("why.svg")
            .unwrap()
            .matches(r##"fill="#d92d20""##)
            .count(),
        2
    );
    assert!(
        folder
            .text("plan in.csv --capacity 1K", 3)
            .0
            .contains("does not fit (proved)")
    );
}

#[test]
fn offsets_in_the_input_are_fixed_unless_unpinned() {
    let folder = Folder::with("id,lower,upper,size,offset\np,0,2,16,100\na,0,2,16,\n");
    assert_eq!(folder.json("plan in.csv", 0)["arena_bytes"], 116);
    assert_eq!(folder.json("plan in.csv --unpin", 0)["arena_bytes"], 32);
    assert!(
        folder
            .text("verify in.csv", 1)
            .1
            .contains("line 3, column 5")
    );
}

#[test]
fn memories_come_from_the_command_line() {
    let folder = Folder::with("id,lower,upper,size,benefit\nhot,0,2,64,900\ncold,0,2,64,1\n");
    let result = folder.json("plan in.csv --memory sram=100 --memory dram -o out.csv", 0);
    assert_eq!(
        result["memories"][0],
        json!({"name": "sram", "capacity": 100, "bytes": 64})
    );
    assert!(
        folder
            .file("out.csv")
            .unwrap()
            .contains("hot,0,2,64,sram,900,0")
    );
    folder.text("verify out.csv", 0);
    folder.text("verify out.csv --memory sram=63 --memory dram", 3);
    folder.text("verify out.csv --capacity 127", 3);
}

#[test]
fn an_audit_names_every_fault() {
    let folder = Folder::with(
        "id,lower,upper,size,alignment,offset\na,0,2,16,,0\nb,1,3,16,,8\nc,1,2,16,8,12\n",
    );
    let (summary, _) = folder.text("verify in.csv --report audit.html --capacity 1", 1);
    for fault in [
        "`a` overlaps `b`",
        "`a` overlaps `c`",
        "`b` overlaps `c`",
        "`c` is misaligned",
    ] {
        assert!(
            summary.contains(fault) && folder.file("audit.html").unwrap().contains(fault),
            "{summary}"
        );
    }
    assert!(folder.text("plan in.csv", 1).1.contains("`c`"));
}

#[test]
fn an_audit_says_what_could_be_saved() {
    let folder = Folder::with("id,lower,upper,size,offset\na,0,1,16,0\nb,1,2,16,16\n");
    let result = folder.json("verify in.csv --capacity 32", 0);
    assert_eq!(
        [
            &result["arena_bytes"],
            &result["saving_bytes"],
            &result["optimal"]
        ],
        [&json!(32), &json!(16), &json!(false)]
    );
    assert!(
        folder
            .text("verify in.csv --capacity 31", 3)
            .1
            .contains("`b`")
    );
}

#[test]
fn compare_lists_every_planner() {
    let folder = Folder::with(PROBLEM);
    let result = folder.json("compare in.csv in.csv", 0);
    assert_eq!(result["arena_bytes"], 2 * 1536);
    let entries = result["inputs"][1]["planners"].as_array().unwrap();
    assert_eq!(entries.len(), tenpool::planners::planners().len());
    assert_eq!(
        entries
            .iter()
            .find(|entry| entry["planner"] == "bump")
            .unwrap()["arena_bytes"],
        2560
    );
    assert!(
        folder
            .text("compare in.csv --planner bump", 0)
            .0
            .contains("66.67%")
    );
}

#[test]
fn bad_usage_and_bad_input_have_their_own_statuses() {
    let folder = Folder::with(PROBLEM);
    for options in [
        "--planner best",
        "--capacity 1XB",
        "--capacity 1.5",
        "--capacity 99999999PiB",
        "--time-limit=-1",
        "--time-limit nan",
        "--output out.png",
        "--report out.csv",
        "--memory 64KiB",
    ] {
        folder.text(&format!("plan in.csv {options}"), 2);
    }
    assert!(
        folder.json("plan absent.csv", 1)["error"]
            .as_str()
            .unwrap()
            .starts_with("absent.csv: ")
    );
    folder.text("plan in.csv --output absent/out.csv", 1);
    folder.text("verify in.csv", 1);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let folder = Folder::with(PROBLEM);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = folder
        .command("plan in.csv")
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn notes_tell_of_memories_fixed_offsets_and_untitled_data() {
    let folder = Folder::with("id,lower,upper,size,,memory,offset\na,0,2,8,x,0,0\nb,0,2,8,y,1,0\n");
    let expected = json!([
        "column 5 holds data but has no title, so it is left out",
        "the memory column names 2 memories, each with offsets of its own",
        "2 offsets are fixed; --unpin frees them",
    ]);
    assert_eq!(folder.json("plan in.csv", 0)["notes"], expected);
    assert_eq!(folder.json("verify in.csv", 0)["interrupted"], false);
    let (_, error) = folder.text("verify in.csv --capacity 15", 3);
    assert!(error.contains("pass the capacity together"), "{error}");
}

#[cfg(unix)]
#[test]
fn standard_streams_serve_as_files() {
    let folder = Folder::with(PROBLEM);
    let path = |name| folder.0.path().join(name);
    fs::write(path("log.txt"), "earlier\n").unwrap();
    let status = folder
        .command("plan - -o /dev/stdout")
        .stdin(fs::File::open(path("in.csv")).unwrap())
        .stdout(
            fs::File::options()
                .append(true)
                .open(path("log.txt"))
                .unwrap(),
        )
        .status();
    assert!(status.unwrap().success());
    let log = folder.file("log.txt").unwrap();
    assert!(
        log.starts_with("earlier\nid,lower,") && log.contains("3 buffers"),
        "{log}"
    );
    folder.text("plan in.csv -o -", 2);
    assert_eq!(folder.file("-"), None);
}

#[test]
fn a_capacity_may_keep_buffers_out_of_the_preferred_memory() {
    let folder = Folder::with("id,lower,upper,size\na,0,1,2\nb,1,2,4\n");
    let line = "plan in.csv --memory sram=2 --memory dram";
    assert!(folder.text(line, 0).0.contains("hold the most benefit"));
    let result = folder.json(&format!("{line} --capacity 4"), 0);
    assert_eq!(
        [&result["arena_bytes"], &result["optimal"]],
        [&json!(4), &json!(false)]
    );
}

#[test]
fn a_misfit_names_its_memory_and_what_to_try() {
    let folder = Folder::with("id,lower,upper,size,memory\na,0,1,3,sram\n");
    let (_, error) = folder.text("plan in.csv --memory sram=2 --memory dram", 3);
    for part in ["memory `sram`", "1 buffer at", "1 more byte is"] {
        assert!(error.contains(part), "{error}");
    }
    let (summary, error) =
        Folder::with(PROBLEM).text("plan in.csv --planner bump --capacity 1600", 3);
    for text in [summary, error] {
        assert!(
            text.contains("auto may") && !text.contains("budget"),
            "{text}"
        );
    }
}

#[test]
fn options_are_not_ignored() {
    let folder = Folder::with(PROBLEM);
    for command in ["plan", "compare"] {
        folder.text(&format!("{command} in.csv --device 1"), 2);
        if cfg!(feature = "exec") {
            folder.text(&format!("{command} in.csv --budget 10"), 3);
            folder.text(&format!("{command} in.csv --train --dim n=4"), 2);
        }
    }
    // Padding keeps this above the bound, so only a search can call it optimal.
    let folder =
        Folder::with("id,lower,upper,size,alignment\na,0,2,3,4\nb,1,3,5,7\nc,0,3,2,5\nd,0,3,1,9\n");
    assert_eq!(
        folder.json("plan in.csv --effort fast", 0)["optimal"],
        false
    );
    assert_eq!(
        folder.json("plan in.csv --effort fast --time-limit 60", 0)["optimal"],
        true
    );
}
