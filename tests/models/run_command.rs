//! `tenpool run`, `demo`, and `plan` and `compare` on models.

use serde_json::Value;

use crate::command::{Folder, entry, values};
use crate::protobuf::*;
use crate::reference::assert_close;
use crate::sample;

const LENET: &str = "run @lenet.default.onnx --input @lenet.data.safetensors";

#[test]
fn run_writes_outputs_a_trace_and_its_figures() {
    let folder = Folder::new();
    let result = folder.json(&format!(
        "{LENET} --output y.safetensors --repeat 3 --trace t.json"
    ));
    let wanted = values(sample("lenet.ref.safetensors"), "y");
    assert_close(
        "y",
        &values(folder.path("y.safetensors"), "y"),
        &wanted,
        1e-4,
        0.0,
    );
    let bytes = |field: &str| result[field].as_u64().unwrap();
    let (weights, input) = (4 * 61_706, 4 * 20 * 28 * 28);
    assert!(weights + input < bytes("lower_bound") && bytes("lower_bound") <= bytes("arena_bytes"));
    assert!(result["optimal"].is_boolean() && result["seconds"].as_f64() > Some(0.0));
    let trace: Value = serde_json::from_slice(&folder.read("t.json")).unwrap();
    assert!(trace["traceEvents"].to_string().contains("Conv"), "{trace}");
}

#[test]
fn the_smallest_budget_that_is_named_works_and_changes_no_result() {
    let folder = Folder::new();
    let refusal = folder.expect(
        3,
        &format!("{LENET} --budget 1KiB --allow swap --output no --json"),
    );
    assert!(!folder.path("no").exists());
    let smallest = &serde_json::from_slice::<Value>(&refusal.stdout).unwrap()["smallest_budget"];
    let summary = folder.text(&format!(
        "{LENET} --budget {smallest} --allow swap --output tight"
    ));
    assert!(summary.contains("streamed"), "{summary}");
    let free = folder.json(&format!("{LENET} --output free"));
    assert!(free["arena_bytes"].as_u64() > smallest.as_u64());
    assert_eq!(folder.read("tight"), folder.read("free"));
}

#[test]
fn faults_name_their_file_and_cause() {
    let folder = Folder::new();
    let nodes = [
        node("Det", &["x"], &["d"]),
        node("Blur", &["d"], &["y"]).bytes(7, "org.acme"),
    ];
    folder.write(
        "odd.onnx",
        model(graph(&[input("x", F32, &["1"])], &[], &nodes, "y")),
    );
    folder.write_tensors("x", &[entry("x", &[1], &[0f32])]);
    folder.write_tensors("other", &[entry("image", &[1], &[0f32])]);
    let cases = [
        (1, "run odd.onnx --input x", "(Det)"),
        (1, "plan odd.onnx", "org.acme.Blur"),
        (1, "run @lenet.onnx --input other", "other: no tensor \"x\""),
        (1, "run @lenet.onnx --input x", "[batch, 1, 28, 28]"),
        (
            1,
            "run @lenet.onnx --input @lenet.onnx",
            "not a safetensors file",
        ),
        (1, "run absent.onnx --input x", "absent.onnx"),
        (1, &format!("{LENET} --output absent/y"), "absent/y"),
        (1, "plan @lenet.onnx --dim n=2", "batch"),
        (2, &format!("{LENET} --repeat 0"), "--repeat"),
        (2, &format!("{LENET} --allow magic"), "recompute"),
        (2, "plan @lenet.onnx --optimizer adam", "--train"),
        (2, "plan problem.csv --train", ".onnx"),
        (
            3,
            "plan @lenet.onnx --train --budget 100",
            "smallest workable budget",
        ),
    ];
    for (status, line, cause) in cases {
        folder.refuses(status, line, cause);
    }
}

#[test]
fn functions_branches_and_their_weights_are_followed() {
    let float = |name: &str, value| named(name).float(2, value).int(20, 1);
    let scale =
        node("Constant", &[], &["k"]).bytes(5, named("value_float").int(20, 1).bytes(21, "by"));
    let function = named("Scale")
        .bytes(10, "local")
        .bytes(4, "in")
        .bytes(5, "out");
    let function = function
        .each(7, &[scale, node("Mul", &["in", "k"], &["out"])])
        .bytes(11, float("by", 10.0));
    let call = |from, to| node("Scale", &[from], &[to]).bytes(7, "local");
    let adding = |value| {
        graph(
            &[],
            &[floats("w", &[value])],
            &[node("Add", &["b", "w"], &["sum"])],
            "sum",
        )
    };
    let choice = node("If", &["c"], &["y"])
        .bytes(5, branch("else_branch", adding(2.0)))
        .bytes(5, branch("then_branch", adding(1.0)));
    let nodes = [
        call("x", "a"),
        call("a", "b").bytes(5, float("by", 3.0)),
        choice,
    ];
    let inputs = [input("x", F32, &["1"]), input("c", 9, &[])];
    let folder = Folder::new();
    folder.write(
        "m.onnx",
        model(graph(&inputs, &[], &nodes, "y")).bytes(25, function),
    );
    for (condition, wanted) in [(1, 61.0), (0, 62.0)] {
        let condition = [tenpool::tensor::Bool(condition)];
        folder.write_tensors(
            "in",
            &[entry("x", &[1], &[2f32]), entry("c", &[], &condition)],
        );
        folder.text("run m.onnx --input in --output out");
        assert_eq!(values::<f32>(folder.path("out"), "y"), [wanted]);
    }
}

#[test]
fn plan_sizes_what_train_then_uses() {
    let folder = Folder::new();
    let recipe = "@residual.onnx --optimizer adam --threads 2";
    let planned = folder.json(&format!(
        "plan {recipe} --train --dim batch=4 --output plan.csv"
    ));
    let data = "--data @residual.data.safetensors --batch 4 --steps 1 --lr 0.1";
    assert_eq!(
        planned["memory"],
        folder.json(&format!("train {recipe} {data}"))["memory"]
    );
    assert_eq!(
        folder.json("verify plan.csv")["arena_bytes"],
        planned["arena_bytes"]
    );
    let inference = folder.json("compare @residual.onnx --dim batch=4 --effort fast");
    assert!(inference["lower_bound"].as_u64() < planned["lower_bound"].as_u64());
    assert!(folder.text("plan @residual.onnx").contains("--dim batch=N"));
}

#[test]
fn a_budget_is_a_problem_file_s_capacity() {
    let folder = Folder::new();
    folder.write("p.csv", "id,lower,upper,size\na,0,1,64\n");
    folder.text("plan p.csv --budget 64");
    folder.expect(3, "plan p.csv --budget 63");
    folder.refuses(2, "plan p.csv --allow swap", ".onnx inputs");
}

#[test]
fn another_planner_s_plan_of_a_model_is_held_to_the_budget() {
    let (folder, plan) = (Folder::new(), "plan @residual.onnx --dim batch=8 --train");
    let budget = &folder.json(plan)["memory"]["arena_bytes"];
    folder.text(&format!("{plan} --budget {budget}"));
    folder.refuses(
        3,
        &format!("{plan} --budget {budget} --planner bump"),
        "planner bump needs",
    );
}

#[test]
fn the_demo_needs_no_file() {
    let result = Folder::new().json("demo");
    let planners = result["training"]["planners"].as_array().unwrap();
    let arena = |name| {
        planners
            .iter()
            .find(|entry| entry["planner"] == name)
            .unwrap()["arena_bytes"]
            .as_u64()
    };
    assert!(arena("auto") < arena("bump") && result["arena_bytes"].as_u64() < arena("auto"));
}
