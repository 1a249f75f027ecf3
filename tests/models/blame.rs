//! A failure names what is really at fault, and what was ignored is said.

use std::fs::File;

use tenpool::exec::{CompiledModel, Loss, Optimizer, Options, Training};
use tenpool::formats::onnx::OnnxFile;

use crate::command::{Folder, entry};
use crate::protobuf::*;

const LENET: &str =
    "train @lenet.onnx --data @lenet.data.safetensors --lr 0.01 --batch 20 --steps 1";

fn sum_model() -> Message {
    let add = node("Add", &["x", "w"], &["y"]);
    model(graph(
        &[input("x", F32, &["n", "2"])],
        &[floats("w", &[1.0, 2.0])],
        &[add],
        "y",
    ))
}

#[test]
fn a_missing_temporary_folder_is_not_the_models_fault() {
    let folder = Folder::new();
    for optimizer in ["sgd", "adam"] {
        let line = format!("{LENET} --optimizer {optimizer} --allow swap");
        let refusal = folder
            .expect(3, &format!("{line} --budget 1 --json"))
            .stdout;
        let refusal: serde_json::Value = serde_json::from_slice(&refusal).unwrap();
        let mut command =
            folder.command(&format!("{line} --budget {}", refusal["smallest_budget"]));
        let errors = command
            .env("TMPDIR", folder.path("absent"))
            .output()
            .unwrap()
            .stderr;
        let errors = String::from_utf8(errors).unwrap();
        assert!(
            errors.starts_with("error: cannot use a temporary file in")
                && errors.contains("TMPDIR"),
            "{errors}"
        );
    }
}

#[test]
fn an_assumed_length_is_named_when_the_model_fails() {
    let (folder, add) = (Folder::new(), node("MatMul", &["x", "w"], &["y"]));
    folder.write(
        "m.onnx",
        model(graph(
            &[input("x", F32, &["width"])],
            &[floats("w", &[1.0, 2.0])],
            &[add],
            "y",
        )),
    );
    folder.refuses(1, "plan m.onnx", "--dim width=N");
}

#[test]
fn other_formats_are_not_called_damaged() {
    let folder = Folder::new();
    folder.write("m.tflite", b"\x1c\0\0\0TFL3");
    folder.refuses(1, "run m.tflite --input in.safetensors", "a TFLite model");
    folder.refuses(
        1,
        "run @lenet.data.safetensors --input in.safetensors",
        "a safetensors file",
    );
}

#[test]
fn a_value_for_an_initializer_is_said_to_be_ignored() {
    let folder = Folder::new();
    folder.write("m.onnx", sum_model());
    folder.write_tensors(
        "in.safetensors",
        &[
            entry("x", &[1, 2], &[0f32; 2]),
            entry("w", &[2], &[0f32; 2]),
        ],
    );
    assert!(
        folder
            .text("run m.onnx --input in.safetensors")
            .contains("note: ignored \"w\"")
    );
}

#[test]
fn a_nan_in_the_data_is_named_and_spares_the_checkpoint() {
    let folder = Folder::new();
    folder.write("m.onnx", sum_model());
    let train = "train m.onnx --data data --lr 0.1 --batch 1 --steps 3 --no-shuffle --checkpoint saved --checkpoint-every 1";
    let write = |last| {
        folder.write_tensors(
            "data",
            &[
                entry("x", &[3, 2], &[0.0, 0.0, 0.0, 0.0, 0.0, last]),
                entry("labels", &[3], &[0i64; 3]),
            ],
        )
    };
    write(f32::NAN);
    folder.refuses(1, train, "data: row 2 of \"x\" is not finite");
    write(0.0);
    assert_eq!(folder.losses(train).len(), 1);
}

#[test]
fn weights_that_a_nan_reached_are_not_saved_though_the_loss_was_finite() {
    let (folder, product) = (Folder::new(), node("Mul", &["x", "w"], &["y"]));
    folder.write(
        "m.onnx",
        model(graph(
            &[input("x", F32, &["n", "2"])],
            &[floats("w", &[1.0, 2.0])],
            &[product],
            "y",
        )),
    );
    folder.write_tensors(
        "data",
        &[
            entry("x", &[2, 2], &[0.0, 1.0, 1.0, f32::NAN]),
            entry("labels", &[2], &[0i64, -100]),
        ],
    );
    let train = "train m.onnx --data data --lr 0.1 --batch 2 --steps 1 --checkpoint saved";
    folder.refuses(1, train, "row 1 of \"x\" is not finite");
    assert!(!folder.path("saved").exists());
}

#[test]
fn a_model_that_changed_in_place_is_not_copied() {
    let folder = Folder::new();
    folder.write("m.onnx", sum_model());
    let onnx = OnnxFile::open(folder.path("m.onnx")).unwrap();
    let mut options = Options::default();
    options.training = Some(Training::new(Loss::CrossEntropy, Optimizer::sgd(0.1)));
    let compiled = CompiledModel::new(onnx.model(), &options).unwrap();
    File::create(folder.path("m.onnx")).unwrap();
    let error = onnx.save(folder.path("out.onnx"), &compiled).unwrap_err();
    assert!(
        error.to_string().contains("model's file was changed"),
        "{error}"
    );
    assert!(!folder.path("out.onnx").exists());
}
