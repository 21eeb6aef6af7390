//! The schedulers and the delta mutator.

use seeker_core::State;
use seeker_core::classic::{
    Auction, Demand, Slot, adaptive, cpu_demand, ipc_eighths, ladder, place,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;

fn cases<T: DeserializeOwned>(file: &str) -> Vec<T> {
    let Some(path) = seeker_testkit::data(&format!("vectors/{file}")) else { return Vec::new() };
    let text = std::fs::read_to_string(path).unwrap();
    let cases: Vec<T> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!cases.is_empty(), "{file} is empty");
    cases
}

#[derive(Deserialize)]
struct Mutation {
    id: u32,
    delta: u32,
    load: usize,
    layout: Vec<State>,
    parked: Vec<u32>,
    demand: Vec<u64>,
    cpu_demand: Vec<u32>,
    direction: i64,
    rounds: Vec<(State, usize)>,
    next: Vec<State>,
    next_parked: Vec<u32>,
}

fn slots(states: &[State], parked: &[u32]) -> Vec<Slot> {
    states.iter().zip(parked).map(|(&state, &parked)| Slot { state, parked }).collect()
}

#[test]
fn the_delta_mutator_makes_the_original_s_layouts() {
    let mut auction = Auction::default();
    for case in cases::<Mutation>("delta.jsonl") {
        let Mutation { id, load, .. } = case;
        let wanted: Vec<_> = cpu_demand(&case.demand, load).collect();
        assert_eq!(wanted, case.cpu_demand, "case {id}");
        let mut layout = slots(&case.layout, &case.parked);
        let demand = Demand { wanted: &wanted, load, votes: case.demand.iter().sum() };
        auction.run(&mut layout, demand, case.delta);
        assert_eq!(auction.direction(), case.direction, "case {id}");
        assert_eq!(auction.awards(), case.rounds, "case {id}");
        assert_eq!(layout, slots(&case.next, &case.next_parked), "case {id}");
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Method {
    Ladder,
    Adaptive,
}

#[derive(Deserialize)]
struct Climb {
    id: u32,
    method: Method,
    states: usize,
    start: State,
    cpus: Vec<u32>,
    others: Vec<u32>,
    instructions: Vec<u64>,
    cycles: Vec<u64>,
    ipc_eighths: Vec<u32>,
    requested: Vec<State>,
    given: Vec<State>,
    #[serde(default)]
    step: Vec<i32>,
}

#[test]
fn both_ladders_ask_for_and_are_given_the_original_s_states() {
    for case in cases::<Climb>("ladder.jsonl") {
        let (mut state, mut step) = (case.start, 0);
        for (quantum, &instructions) in case.instructions.iter().enumerate() {
            let at = format!("case {}, quantum {quantum}", case.id);
            let eighths = ipc_eighths(instructions, case.cycles[quantum]);
            assert_eq!(eighths, case.ipc_eighths[quantum], "{at}");
            let request = match case.method {
                Method::Ladder => ladder(eighths, state, case.states),
                Method::Adaptive => {
                    let request = adaptive(eighths, state, case.states, &mut step);
                    assert_eq!(step, case.step[quantum], "{at}");
                    request
                }
            };
            assert_eq!(request.state, case.requested[quantum], "{at}");
            state = place(request, state, &case.cpus, &case.others).expect(&at);
            assert_eq!(state, case.given[quantum], "{at}");
        }
    }
}
