//! Plans as source code. Rust's compiler judges them here, and C's in `test_constants.py`.

use std::fs;
use std::process::Command;

const PROGRAM: &str = r#"
#![deny(warnings)]
mod plan { include!("plan.rs"); }
use plan::*;
const _: () = {
    assert!(BUFFER_COUNT == 12 && ARENA_BYTES == 78 && ARENA_ALIGNMENT == 1);
    assert!(SIZE_CONV_1_OUT == 1 && SIZE_FN == 2 && SIZE_1ST == 3 && SIZE_ARENA_BYTES == 4);
    assert!(SIZE_A_B_4_4 == 5 && SIZE_A_B_5 == 6 && SIZE_A_B_4 == 7 && SIZE_7 == 8);
    assert!(OFFSETS[6] == OFFSET_A_B_4 && SIZES[11] == 12);
};
"#;

#[test]
fn a_plan_compiles_as_rust_whatever_its_buffers_are_called() {
    let folder = tempfile::tempdir().unwrap();
    let run = |command: &mut Command| {
        let output = command.current_dir(folder.path()).output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    };
    let problem = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/formats/samples/awkward-names.csv"
    );
    run(Command::new(env!("CARGO_BIN_EXE_tenpool")).args(["plan", problem, "-o", "plan.rs"]));
    assert!(fs::read(folder.path().join("plan.rs")).unwrap().is_ascii());
    fs::write(folder.path().join("lib.rs"), PROGRAM).unwrap();
    let rustc = std::env::var_os("RUSTC").unwrap_or("rustc".into());
    run(Command::new(rustc).args([
        "--edition=2024",
        "--crate-type=lib",
        "--emit=metadata",
        "lib.rs",
    ]));
}
