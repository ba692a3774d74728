use std::collections::BTreeMap;
use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;

use super::{FlowStatus, Graph, hungarian};
use crate::runtime::work_limit::WorkLimit;
use crate::testing::*;

#[derive(Clone, Debug)]
struct Case {
    /// The supply and the costs of each row.
    rows: Vec<(i64, Vec<f64>)>,
    demand: Vec<i64>,
    prices: Vec<f64>,
}

fn arbitrary_case(rows: Range<usize>, categories: Range<usize>) -> impl Strategy<Value = Case> {
    (categories, 0.0..0.7).prop_flat_map(move |(k, forbidden)| {
        let cost = prop::option::weighted(1.0 - forbidden, exact());
        let costs = vec(cost.prop_map(|cost| cost.unwrap_or(f64::INFINITY)), k)
            .prop_filter("no edge", |costs| least(costs.clone()).is_finite());
        (vec((1..4i64, costs, 0..k), rows.clone()), vec(exact(), k)).prop_map(
            move |(rows, prices)| {
                let mut demand = vec![0; k];
                rows.iter().for_each(|&(supply, _, category)| demand[category] += supply);
                let rows = rows.into_iter().map(|(supply, costs, _)| (supply, costs)).collect();
                Case { rows, demand, prices }
            },
        )
    })
}

impl Case {
    fn build_graph(&self) -> Graph {
        let mut graph = Graph::default();
        for (supply, costs) in &self.rows {
            graph.push(*supply, costs.iter().copied().enumerate().filter(|(_, c)| c.is_finite()));
        }
        graph
    }

    /// The least total, by trying every category for every row. Infinite if there is no flow.
    fn solve_by_brute_force(&self) -> f64 {
        let mut totals = BTreeMap::from([(self.demand.clone(), 0.0)]);
        for (_, costs) in self.rows.iter().flat_map(|row| std::iter::repeat_n(row, row.0 as usize))
        {
            for (remaining, total) in std::mem::take(&mut totals) {
                for j in (0..remaining.len()).filter(|&j| remaining[j] > 0) {
                    let mut left = remaining.clone();
                    left[j] -= 1;
                    let best = totals.entry(left).or_insert(f64::INFINITY);
                    *best = best.min(total + costs[j]);
                }
            }
        }
        least(totals.into_values())
    }

    /// Solves from the graph's flow, checks the proof of either outcome, and returns the total.
    fn solve_and_check(&self, graph: &mut Graph) -> f64 {
        let mut prices = self.prices.clone();
        let outcome = with_context(|context| {
            hungarian::solve(graph, &self.demand, &mut prices, &WorkLimit::unlimited(), context)
        });
        assert!(prices.iter().zip(&self.prices).all(|(after, before)| after >= before));
        if let FlowStatus::Infeasible { cut } = outcome.as_ref().unwrap() {
            let is_confined = |costs: &[f64]| {
                costs.iter().zip(cut).all(|(c, &is_inside)| is_inside || c.is_infinite())
            };
            let confined = self.rows.iter().filter(|row| is_confined(&row.1)).map(|row| row.0);
            let capacity =
                self.demand.iter().zip(cut).filter(|(_, is_inside)| **is_inside).map(|(d, _)| d);
            assert!(confined.sum::<i64>() > capacity.sum());
            return f64::INFINITY;
        }
        assert_eq!(outcome.unwrap(), FlowStatus::Optimal);
        let (mut total, mut counts) = (0.0, vec![0; prices.len()]);
        for (row, (supply, costs)) in self.rows.iter().enumerate() {
            assert_eq!(graph.iter_assigned(row).map(|edge| graph.flow[edge]).sum::<i64>(), *supply);
            for (edge, flow) in
                graph.iter_assigned(row).map(|edge| (graph.edges[edge], graph.flow[edge]))
            {
                counts[edge.head as usize] += flow;
                assert_eq!(edge.cost + prices[edge.head as usize], least(plus(costs, &prices)));
                total += edge.cost * flow as f64;
            }
        }
        assert_eq!(counts, self.demand);
        total
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn small_graphs_agree_with_brute_force(case in arbitrary_case(0..9, 1..6)) {
        prop_assert_eq!(case.solve_and_check(&mut case.build_graph()), case.solve_by_brute_force());
    }

    #[test]
    fn categories_with_heaps_are_solved_from_any_prices(mut case in arbitrary_case(80..200, 2..6)) {
        let mut graph = case.build_graph();
        let total = case.solve_and_check(&mut graph);
        case.prices.reverse();
        prop_assert_eq!(case.solve_and_check(&mut graph), total);
    }

    #[test]
    fn many_categories_end_with_a_certificate(case in arbitrary_case(20..50, 15..30)) {
        case.solve_and_check(&mut case.build_graph());
    }
}

#[test]
fn solve_resumes_from_the_flow_at_a_work_limit() {
    let rows = (0..10).map(|row| (1, vec![0.0, f64::from(row + 1)])).collect();
    let mut case = Case { rows, demand: vec![5, 5], prices: vec![0.0; 2] };
    let mut graph = case.build_graph();
    let outcome = with_context(|context| {
        hungarian::solve(
            &mut graph,
            &case.demand,
            &mut case.prices,
            &WorkLimit::new(Some(1)),
            context,
        )
    });
    assert_eq!(outcome.unwrap(), FlowStatus::WorkLimitReached);
    assert_eq!(case.solve_and_check(&mut graph), 15.0);
}
