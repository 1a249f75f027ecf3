//! `tenpool train`.

use std::time::Duration;

use tenpool::formats::checkpoint::Checkpoint;

use crate::command::{Folder, entry, values};
use crate::protobuf::*;
use crate::reference::*;
use crate::sample;

fn train(export: &str, options: &str) -> String {
    let name = export.trim_end_matches(".default");
    format!("train @{export}.onnx --data @{name}.data.safetensors {options}")
}

fn norm(values: &[f32]) -> f32 {
    values.iter().map(|value| value * value).sum::<f32>().sqrt()
}

#[test]
fn saved_weights_changed_as_pytorch_s_did() {
    let folder = Folder::new();
    let options = "--loss cross-entropy --optimizer sgd --lr 0.05 --batch 4 --steps 5 --no-shuffle --save out.onnx";
    for name in ALL {
        folder.text(&train(name, options));
        let reference = Reference::of(name);
        let (before, after) = (
            initial_weights(&reference.model),
            folder.weights("out.onnx"),
        );
        for (weight, wanted) in reference.results("change.") {
            let error = minus(&minus(&after[&weight], &before[&weight]), &wanted);
            assert!(norm(&error) <= 0.05 * norm(&wanted), "{name} {weight}");
        }
    }
}

#[test]
fn momentum_adamw_clipping_and_squared_error_match_pytorch() {
    let (folder, reference) = (Folder::new(), Reference::of("statistics"));
    let data = || sample("statistics.data.safetensors");
    let one_hot = |label: i64| (0..10).map(move |class| f32::from(class == label));
    let targets = Vec::from_iter(values(data(), "labels").into_iter().flat_map(one_hot));
    let x: Vec<f32> = values(data(), "x");
    folder.write_tensors(
        "dense",
        &[
            entry("x", &[20, 3, 8, 8], &x),
            entry("labels", &[20, 10], &targets),
        ],
    );
    let recipes = [
        ("momentum", "--momentum 0.9"),
        ("adamw", "--optimizer adamw --weight-decay 2"),
        ("clipped", "--clip-norm 0.25"),
        ("mse", "--loss mse"),
    ];
    for (recipe, options) in recipes {
        let rate = reference.rate(recipe);
        let line = format!(
            "train @statistics.onnx --data dense --lr {rate} --batch 4 --epochs 1 --no-shuffle {options}"
        );
        assert_close(
            recipe,
            &folder.losses(&line),
            &reference.losses(recipe),
            0.0,
            1e-3,
        );
    }
}

#[test]
fn saving_keeps_all_else_and_embeds_external_data() {
    let folder = Folder::new();
    folder.text(&train(
        "residual",
        "--lr 0 --batch 4 --steps 1 --save same.onnx",
    ));
    assert_eq!(
        folder.read("same.onnx"),
        std::fs::read(sample("residual.onnx")).unwrap()
    );
    folder.text(&train(
        "lenet.default",
        "--lr 0 --batch 4 --steps 1 --save moved.onnx",
    ));
    assert_eq!(
        folder.weights("moved.onnx"),
        initial_weights(&Reference::of("lenet.default").model)
    );
}

#[test]
fn typed_weights_in_branches_are_saved_over_their_own_file() {
    let scaling = |value| {
        let weight = tensor("w", F32, &[1]).float(4, value);
        graph(&[], &[weight], &[node("Mul", &["x", "w"], &["p"])], "p")
    };
    let choice = node("If", &["c"], &["y"])
        .bytes(5, branch("else_branch", scaling(5.0)))
        .bytes(5, branch("then_branch", scaling(1.0)));
    let file = graph(
        &[input("x", F32, &["n"])],
        &[tensor("c", 9, &[]).int(5, 1)],
        &[choice],
        "y",
    );
    let folder = Folder::new();
    folder.write("m.onnx", model(file).bytes(99, "a field from the future"));
    folder.write_tensors(
        "data",
        &[entry("x", &[1], &[1f32]), entry("labels", &[1], &[3f32])],
    );
    folder.text("train m.onnx --data data --loss mse --lr 0.25 --batch 1 --steps 1 --save m.onnx --checkpoint c");
    let saved = tenpool::formats::onnx::load(folder.path("m.onnx")).unwrap();
    let weights = saved.weights()[1..]
        .iter()
        .map(|(_, weight)| weight.to_vec::<f32>().unwrap());
    assert_eq!(Vec::from_iter(weights), [[5.0], [2.0]]);
    assert!(folder.read("m.onnx").ends_with(b"a field from the future"));
}

#[test]
fn frozen_weights_stay_and_cost_less() {
    let folder = Folder::new();
    let line = train(
        "lenet",
        "--optimizer adam --lr 0.01 --batch 4 --steps 1 --save out.onnx",
    );
    let all = folder.json(&line);
    let some = folder.json(&format!("{line} --freeze 0.* --freeze 7.weight"));
    assert!(some["arena_bytes"].as_u64() < all["arena_bytes"].as_u64());
    let after = folder.weights("out.onnx");
    for (name, before) in initial_weights(&Reference::of("lenet").model) {
        assert_eq!(
            before == after[&name],
            name.starts_with("0.") || name == "7.weight",
            "{name}"
        );
    }
}

#[test]
fn every_epoch_sees_every_row_once_with_a_short_last_batch() {
    // With nothing learnt, a batch's loss is the mean of its rows' losses.
    let losses =
        |options: &str| Folder::new().losses(&train("lenet", &format!("--lr 0 {options}")));
    let whole = losses("--batch 1000 --epochs 1");
    let shuffled = losses("--batch 8 --epochs 2");
    assert_eq!((whole.len(), shuffled.len()), (1, 6));
    for epoch in shuffled.chunks(3) {
        let mean = (8.0 * epoch[0] + 8.0 * epoch[1] + 4.0 * epoch[2]) / 20.0;
        assert_close("loss", &[mean], &whole, 0.0, 1e-5);
    }
    assert_ne!(shuffled[0], shuffled[3]);
    assert_ne!(shuffled[..1], losses("--batch 8 --steps 1 --seed 1"));
    assert_eq!(
        losses("--batch 8 --epochs 2 --drop-last"),
        [0, 1, 3, 4].map(|step| shuffled[step])
    );
}

#[test]
fn a_checkpoint_resumes_exactly_in_the_middle_of_a_shuffled_epoch() {
    let folder = Folder::new();
    let line = |rest: &str| {
        train(
            "statistics",
            &format!("--optimizer adam --lr 0.01 --batch 6 {rest}"),
        )
    };
    let whole = folder.losses(&line("--epochs 3 --save whole.onnx"));
    let mut parts = folder.losses(&line("--steps 5 --checkpoint c"));
    parts.extend(folder.losses(&line("--epochs 3 --checkpoint c")));
    parts.extend(folder.losses(&line("--steps 12 --checkpoint c --save parts.onnx")));
    assert_eq!(parts, whole);
    assert_eq!(folder.read("parts.onnx"), folder.read("whole.onnx"));
    folder.refuses(
        1,
        &line("--steps 13 --checkpoint c --no-shuffle"),
        "--seed 0",
    );
}

#[test]
fn the_sample_checkpoint_s_order_is_still_understood() {
    let folder = Folder::new();
    folder.write(
        "c",
        std::fs::read(sample("statistics.v1.checkpoint")).unwrap(),
    );
    let line = train(
        "statistics",
        "--optimizer adam --lr 0.001 --batch 4 --steps 5 --no-shuffle --checkpoint c",
    );
    assert_close(
        "loss",
        &folder.losses(&line),
        &Reference::of("statistics").losses("adam")[2..],
        0.0,
        1e-4,
    );
}

#[test]
fn a_killed_run_leaves_a_checkpoint_that_resumes_exactly() {
    let folder = Folder::new();
    let line = |rest: &str| {
        train(
            "statistics",
            &format!("--momentum 0.9 --lr 0.01 --batch 6 {rest}"),
        )
    };
    let endless = line("--steps 1000000000 --checkpoint c --checkpoint-every 1");
    let mut child = folder.command(&endless).spawn().unwrap();
    let step = || Checkpoint::open(folder.path("c")).map(|saved| saved.step());
    while step().unwrap_or(0) < 3 && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(5));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    let steps = step().unwrap() + 2;
    folder.text(&line(&format!("--steps {steps} --checkpoint c")));
    folder.text(&line(&format!("--steps {steps} --checkpoint whole")));
    assert_eq!(folder.read("c"), folder.read("whole"));
}

#[test]
fn a_budget_holds_through_the_short_batch_and_is_explained() {
    let folder = Folder::new();
    let line = train("residual", "--lr 0.05 --batch 16 --epochs 1");
    let budget = folder.json(&line)["arena_bytes"].as_u64().unwrap() / 2;
    let tight = format!("{line} --budget {budget} --allow microbatch");
    assert!(folder.json(&tight)["arena_bytes"].as_u64().unwrap() <= budget);
    assert_close(
        "loss",
        &folder.losses(&tight),
        &folder.losses(&line),
        0.0,
        1e-4,
    );
    assert!(folder.text(&tight).contains("split"));
    folder.refuses(
        3,
        &format!("{line} --budget {budget} --allow none"),
        "try --budget",
    );
}

#[test]
fn faults_are_named_and_leave_files_as_they_were() {
    let folder = Folder::new();
    folder.write("kept", "precious");
    let x = [1f32; 3];
    folder.write_tensors(
        "good",
        &[entry("x", &[3, 1], &x), entry("labels", &[3], &[0i64; 3])],
    );
    folder.write_tensors(
        "ragged",
        &[entry("x", &[3, 1], &x), entry("labels", &[2], &[0i64; 2])],
    );
    folder.write_tensors(
        "wild",
        &[entry("x", &[3, 1], &x), entry("labels", &[3], &[7i64; 3])],
    );
    folder.write_tensors(
        "nan",
        &[
            entry("x", &[3, 1], &[f32::NAN; 3]),
            entry("labels", &[3], &[0i64; 3]),
        ],
    );
    folder.write_tensors(
        "empty",
        &[
            entry("x", &[0, 1], &x[..0]),
            entry("labels", &[0], &[0i64; 0]),
        ],
    );
    let scale = node("Mul", &["x", "w"], &["y"]);
    folder.write(
        "m.onnx",
        model(graph(
            &[input("x", F32, &["2", "1"])],
            &[floats("w", &[1.0, 2.0])],
            &[scale],
            "y",
        )),
    );
    let cases = [
        (1, "good --batch 3 --steps 1", "--batch 2"),
        (1, "good --batch 2 --steps 2", "--drop-last"),
        (1, "ragged --batch 2 --steps 1", "2 rows"),
        (1, "wild --batch 2 --steps 1", "7"),
        (1, "nan --batch 2 --steps 1", "NaN at step 0"),
        (1, "empty --batch 2 --steps 1", "no samples"),
        (
            1,
            "good --batch 2 --steps 1 --checkpoint m.onnx",
            "not a whole checkpoint",
        ),
        (
            2,
            "good --batch 2 --steps 1 --checkpoint kept",
            "different files",
        ),
        (
            2,
            "good --batch 2 --steps 1 --checkpoint ./kept",
            "different files",
        ),
        (
            2,
            "good --batch 2 --steps 1 --trace good",
            "different files",
        ),
        (1, "good --batch 64 --steps 1 --drop-last", "no batch of 64"),
        (
            1,
            "good --batch 2 --steps 1 --checkpoint absent/c",
            "absent/c",
        ),
        (1, "good --batch 2 --steps 1 --freeze v", "names no weight"),
        (2, "good --batch 2 --steps 1 --epochs 1", "--epochs"),
        (2, "good --batch 0 --steps 1", "--batch"),
        (
            2,
            "good --batch 2 --steps 1 --optimizer adam --momentum 0.9",
            "sgd",
        ),
    ];
    for (status, rest, cause) in cases {
        folder.refuses(
            status,
            &format!("train m.onnx --lr 0.1 --save kept --data {rest}"),
            cause,
        );
        assert_eq!(folder.read("kept"), b"precious");
    }
}
