//! What is no reason to refuse a model, and how the rest is listed.

use tenpool::exec::{CompileError, CompiledModel, Error, Options};
use tenpool::graph::{Dim, GraphBuilder, Model, Node};
use tenpool::tensor::ElementType::{F32, F64};

use crate::support::*;

#[test]
fn what_no_output_needs_may_be_unsupported() {
    let side = |operator| {
        GraphBuilder::new(operator)
            .node(node(operator, &["p"], "r"))
            .output("r")
            .build()
            .unwrap()
    };
    let spare = GraphBuilder::new("spare")
        .opset(3)
        .parameter("a")
        .node(node("Det", &["a"], "b"));
    let graph = GraphBuilder::new("main")
        .input("x", F32, [1, 1, 2])
        .node(node("Wobble", &["x"], "unread"))
        .node(Node::new("MaxPool", ["x"], ["p", "indices"]).attribute("kernel_shape", [2]))
        .node(node("Equal", &["one", "one"], "always"))
        .node(node("Constant", &[], "one").attribute("value_int", 1))
        .node(
            node("If", &["always"], "y")
                .attribute("then_branch", side("Neg"))
                .attribute("else_branch", side("Det")),
        );
    let model = Model::new(
        graph.output("y").build().unwrap(),
        [spare.output("b").build().unwrap()],
    );
    assert_eq!(
        infer(&compile(&model.unwrap(), &Options::default()), &[1.0, 2.0]),
        [[-2.0]]
    );
}

#[test]
fn axes_with_a_placeholder_name_may_differ() {
    for (name, tied) in [("None", false), ("*", false), ("-1", false), ("n", true)] {
        let graph = GraphBuilder::new("main").input("x", F32, [name; 2].map(Dim::symbol));
        let model = finish(graph.node(node("Neg", &["x"], "y")).output("y"));
        let mut options = Options::default();
        options.input_shapes.insert("x".into(), vec![2, 3]);
        assert_eq!(
            CompiledModel::new(&model, &options).is_err(),
            tied,
            "{name}"
        );
    }
}

#[test]
fn a_refusal_counts_every_node_and_groups_them() {
    let mut graph = GraphBuilder::new("main").input("v0", F64, [4]);
    for at in 0..30 {
        let operator = ["Tanh", "Softmax", "Exp"][at % 3];
        graph = graph.node(node(
            operator,
            &[&format!("v{at}")],
            &format!("v{}", at + 1),
        ));
    }
    let error = CompiledModel::new(&finish(graph.output("v30")), &Options::default()).unwrap_err();
    let message = error.to_string();
    assert!(matches!(error, Error::Compile(CompileError::Unsupported(all)) if all.len() == 30));
    assert_eq!(
        message.matches("\n  10 nodes, such as node").count(),
        3,
        "{message}"
    );
    assert_eq!(message.lines().count(), 4);
}
