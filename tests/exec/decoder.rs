//! A decoder's cache, against the same model run on the whole text with no cache.

use tenpool::exec::{Binding, Decoder, Options};
use tenpool::formats::onnx;
use tenpool::graph::Model;

use crate::support::*;

fn model() -> Model {
    onnx::load("tests/models/data/decoder.onnx").unwrap()
}

fn last_logits(model: &Model, tokens: &[u32]) -> Vec<f32> {
    let mut empty = options(1);
    empty.dims.insert("past".into(), 0);
    let (mut execution, length) = (compile(model, &empty).execution(), tokens.len());
    let columns = [
        Vec::from_iter(tokens.iter().map(|&token| i64::from(token))),
        vec![1; length],
        (0..length as i64).collect(),
    ];
    for (index, values) in columns.into_iter().enumerate() {
        execution
            .bind_input(index, Binding::from(values).shape(&[1, length]))
            .unwrap();
    }
    for index in 3..model.inputs().len() {
        execution
            .bind_input(index, Binding::from(vec![0f32; 0]).shape(&[1, 2, 0, 8]))
            .unwrap();
    }
    execution.prepare().unwrap();
    bind_outputs(&mut execution);
    execution.run().unwrap();
    execution.output(0).unwrap()[64 * (length - 1)..].to_vec()
}

#[test]
fn a_text_read_in_any_pieces_gives_the_logits_of_the_whole() {
    let (model, tokens) = (model(), Vec::from_iter((0..300).map(|at| at * 7 % 61)));
    let mut decoder = Decoder::new(&model, &options(1), 300).unwrap();
    for end in [1, 2, 270, 271, 300] {
        assert_close(
            decoder.read(&tokens[decoder.position()..end]).unwrap(),
            &last_logits(&model, &tokens[..end]),
        );
    }
    decoder.truncate(5);
    assert_close(
        decoder.read(&[9]).unwrap(),
        &last_logits(&model, &[&tokens[..5], &[9]].concat()),
    );
    assert_eq!(decoder.memory().cache_bytes, 4 * 2 * 300 * 8 * 4);
}

#[test]
fn a_failed_read_changes_nothing() {
    let (model, mut decoder) = (
        model(),
        Decoder::new(&model(), &Options::default(), 4).unwrap(),
    );
    decoder.read(&[1, 2]).unwrap();
    for (tokens, cause) in [
        (&[3, 64][..], "index 64 is outside"),
        (&[3; 3], "in a context of 4"),
        (&[], "0 tokens"),
    ] {
        assert!(
            decoder
                .read(tokens)
                .unwrap_err()
                .to_string()
                .contains(cause)
        );
    }
    assert_close(
        decoder.read(&[5]).unwrap(),
        &last_logits(&model, &[1, 2, 5]),
    );
}

#[test]
fn another_kind_of_model_is_refused_by_its_input() {
    let refusal = Decoder::new(&scaling(), &Options::default(), 4).unwrap_err();
    assert!(
        refusal
            .to_string()
            .starts_with("input \"x\" is not one of a decoder's")
    );
}
