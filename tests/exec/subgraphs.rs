use tenpool::exec::{CompiledModel, Execution, Optimizer};
use tenpool::graph::{Attribute, Constant, Graph, GraphBuilder, GraphError, Model, Node};
use tenpool::tensor::{Bool, ElementType};

use crate::support::*;

fn function(name: &str, nodes: impl IntoIterator<Item = Node>) -> Graph {
    let graph = nodes
        .into_iter()
        .fold(GraphBuilder::new(name), GraphBuilder::node);
    graph.parameter("in").output("out").build().unwrap()
}

fn branch(name: &str, nodes: impl IntoIterator<Item = Node>, output: &str) -> Graph {
    let graph = nodes
        .into_iter()
        .fold(GraphBuilder::new(name), GraphBuilder::node);
    graph.output(output).build().unwrap()
}

fn choose(condition: &str, then: Graph, otherwise: Graph, output: &str) -> Node {
    let choice = node("If", &[condition], output);
    choice
        .attribute("then_branch", then)
        .attribute("else_branch", otherwise)
}

fn with_flags(compiled: &CompiledModel, x: &[f32], flags: &[bool]) -> Execution<'static> {
    let mut execution = compiled.execution();
    execution.bind_input(0, x.to_vec()).unwrap();
    for (index, &flag) in flags.iter().enumerate() {
        execution
            .bind_input(index + 1, vec![Bool(flag.into())])
            .unwrap();
    }
    bind_outputs(&mut execution);
    execution
}

#[test]
fn e12_calls_pass_tensors_and_gradients_and_events_nest() {
    let inner = GraphBuilder::new("inner")
        .parameter("in")
        .weight("w", vector(&[2.0]))
        .node(node("Mul", &["in", "w"], "out").named("scale"));
    let outer = function(
        "outer",
        [
            Node::call("inner", ["in"], ["once"]),
            Node::call("inner", ["once"], ["out"]),
        ],
    );
    let entry = rows(1)
        .node(Node::call("outer", ["x"], ["y"]))
        .output("y")
        .build()
        .unwrap();
    let model = Model::new(entry, [inner.output("out").build().unwrap(), outer]).unwrap();
    let compiled = compile(&model, &training(1, Optimizer::sgd(0.125)));
    let mut execution = with_flags(&compiled, &[1.0], &[]);
    let log = Log::watch(&mut execution);
    execution.run().unwrap();
    assert_eq!(execution.output::<f32>(0).unwrap(), [4.0]);
    assert_eq!(log.take(), "[main [outer [inner scale ] [inner scale ] ] ]");

    execution.bind_labels(0, vec![3f32]).unwrap();
    execution.train_step().unwrap();
    assert!(
        log.take()
            .ends_with("<main <outer <inner scale ] <inner scale ] ] w ]")
    );
    // The loss is (w² - 3)², whose slope at 2 is 8.
    assert_eq!(
        (execution.loss(0).unwrap(), weights(&compiled)),
        (1.0, vec![1.0])
    );
}

#[test]
fn e12_unknown_duplicate_and_recursive_subgraphs_fail() {
    let entry = || {
        rows(1)
            .node(Node::call("f", ["x"], ["y"]))
            .output("y")
            .build()
            .unwrap()
    };
    let plain = || function("f", [node("Neg", &["in"], "out")]);
    assert!(matches!(
        Model::new(entry(), []),
        Err(GraphError::UnknownSubgraph { .. })
    ));
    assert!(matches!(
        Model::new(entry(), [plain(), plain()]),
        Err(GraphError::DuplicateSubgraph(_))
    ));
    let recursive = function("f", [Node::call("f", ["in"], ["out"])]);
    assert!(matches!(
        Model::new(entry(), [recursive]),
        Err(GraphError::Limit { .. })
    ));
}

#[test]
fn calls_that_would_expand_to_a_billion_nodes_are_refused() {
    let name = |level: usize| format!("f{}", "'".repeat(level));
    let doubling = (0..30).map(|level| {
        let call = |from, to| Node::call(name(level + 1), [from], [to]);
        function(&name(level), [call("in", "half"), call("half", "out")])
    });
    let last = function(&name(30), [node("Neg", &["in"], "out")]);
    let entry = rows(1)
        .node(Node::call("f", ["x"], ["y"]))
        .output("y")
        .build()
        .unwrap();
    let refused = Model::new(entry, doubling.chain([last]))
        .unwrap_err()
        .to_string();
    assert!(refused.starts_with("too many nodes"), "{refused}");
}

#[test]
fn a_calls_attributes_reach_the_nodes_that_refer_to_them() {
    let leaky = GraphBuilder::new("leaky")
        .parameter("in")
        .default_attribute("slope", 0.5f32)
        .node(
            node("LeakyRelu", &["in"], "out")
                .attribute("alpha", Attribute::Reference("slope".into())),
        );
    let entry = rows(1)
        .node(Node::call("leaky", ["x"], ["a"]))
        .node(Node::call("leaky", ["x"], ["b"]).attribute("slope", 0.25f32));
    let entry = entry.output("a").output("b").build().unwrap();
    let model = Model::new(entry, [leaky.output("out").build().unwrap()]).unwrap();
    assert_eq!(
        infer(&compile(&model, &options(1)), &[-4.0]),
        [[-2.0], [-1.0]]
    );
}

#[test]
fn case_1_a_later_call_keeps_off_an_earlier_result() {
    // Sixteen values fill one unit of the arena's alignment, where the case has 32 bytes.
    let first = function("first", [Host::counting(&["in"], &[("out", 16)])]);
    let second = function(
        "second",
        [
            Host::counting(&["in"], &[("temporary", 16)]),
            Host::counting(&["temporary"], &[("out", 16)]),
        ],
    );
    let entry = rows(1)
        .node(Node::call("first", ["x"], ["a"]))
        .node(Node::call("second", ["a"], ["b"]));
    let entry = entry.output("a").output("b").build().unwrap();
    let compiled = compile(&Model::new(entry, [first, second]).unwrap(), &options(1));
    assert_eq!(compiled.memory().planned_bytes, 3 * 64);
    assert_eq!(infer(&compiled, &[0.0]), [[1.0; 16], [3.0; 16]]);
}

#[test]
fn exclusive_branches_share_bytes_and_only_one_runs() {
    let side = |name: &str, input| {
        let [wide, result] = ["wide", "result"].map(|part| format!("{name}.{part}"));
        let nodes = [
            Host::counting(&[input], &[(&wide, 4096)]),
            Host::counting(&[&wide], &[(&result, 1)]),
        ];
        branch(name, nodes, &result)
    };
    let graph = rows(1)
        .input("flag", ElementType::Bool, [1])
        .node(node("Neg", &["x"], "minus"))
        .node(choose(
            "flag",
            side("then", "x"),
            side("else", "minus"),
            "y",
        ));
    let compiled = compile(&finish(graph.output("y")), &options(1));
    assert!(compiled.memory().planned_bytes < 4096 * 4 + 1024);
    for (flag, expected, skipped) in [(true, 12.0, "[else"), (false, -8.0, "[then")] {
        let mut execution = with_flags(&compiled, &[10.0], &[flag]);
        let log = Log::watch(&mut execution);
        execution.run().unwrap();
        assert_eq!(execution.output::<f32>(0).unwrap(), [expected]);
        assert!(!log.take().contains(skipped));
    }
}

#[test]
fn e12_gradients_follow_the_branches_that_were_taken() {
    // With h = x * u, y is h * v, h + v or h.
    let product = branch("product", [node("Mul", &["h", "v"], "p")], "p");
    let sum = branch("sum", [node("Add", &["h", "v"], "s")], "s");
    let nested = branch("nested", [choose("second", product, sum, "n")], "n");
    let graph = rows(1)
        .input("first", ElementType::Bool, [1])
        .input("second", ElementType::Bool, [1])
        .weight("u", vector(&[2.0]))
        .weight("v", vector(&[3.0]))
        .node(node("Mul", &["x", "u"], "h"))
        .node(choose("first", nested, branch("through", [], "h"), "y"));
    let model = finish(graph.output("y"));
    for (flags, y, slopes) in [
        ([true, true], 6.0, [3.0, 2.0]),
        ([true, false], 5.0, [1.0, 1.0]),
        ([false, true], 2.0, [1.0, 0.0]),
        ([false, false], 2.0, [1.0, 0.0]),
    ] {
        let compiled = compile(&model, &training(1, Optimizer::sgd(0.5)));
        let mut execution = with_flags(&compiled, &[1.0], &flags);
        execution.bind_labels(0, vec![y - 1.0f32]).unwrap();
        execution.train_step().unwrap();
        assert_eq!(execution.output::<f32>(0).unwrap(), [y]);
        assert_eq!(
            weights(&compiled),
            [2.0 - slopes[0], 3.0 - slopes[1]],
            "{flags:?}"
        );
    }
}

#[test]
fn a_constant_condition_compiles_only_its_branch() {
    let impossible = branch("else", [node("MatMul", &["x", "x"], "e")], "e");
    let graph = rows(2)
        .weight("flag", Constant::new(&[], &[Bool(1)]).unwrap())
        .node(choose(
            "flag",
            branch("then", [node("Neg", &["x"], "t")], "t"),
            impossible,
            "y",
        ));
    let compiled = compile(&finish(graph.output("y")), &options(1));
    assert_eq!(infer(&compiled, &[1.0, 2.0]), [[-1.0, -2.0]]);
}
