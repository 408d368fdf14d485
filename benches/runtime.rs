//! What a runner pays at each step, beside the plain way of doing the same.

use std::collections::{HashMap, HashSet};
use std::hint::black_box;
use std::sync::RwLock;

use criterion::{Criterion, criterion_group, criterion_main};
use padplan::runtime::{
    Composition, Guard, Mode, Recorder, Scheduled, Timeline, pad_rows, pad_tokens,
};
use padplan::{Extent, Plan, Runner, Settings, Shape};

fn gaudi() -> Plan {
    let mut settings = Settings::new(Runner::Gaudi);
    (settings.engine.max_model_len, settings.engine.num_blocks) = (Some(131_072), Some(8192));
    Plan::new(&settings).unwrap()
}

fn decode_shapes() -> impl Iterator<Item = Shape> {
    let shape = |n: u64| Shape::new(1 + n * 31 % 256, 1, 256 + n * 7919 % 700);
    (0..4096).map(shape).collect::<Vec<_>>().into_iter().cycle()
}

fn guard(criterion: &mut Criterion) {
    let (guard, mut shapes) = (Guard::new(gaudi(), Mode::Strict), decode_shapes());
    guard.warm_up(|_| Ok::<_, ()>(())).unwrap();
    let plan = guard.plan();
    let warmed: RwLock<HashSet<Extent>> = RwLock::new(plan.warmup().map(|it| it.shape).collect());
    let mut group = criterion.benchmark_group("guard hit");
    group.bench_function("padplan", |b| {
        b.iter(|| guard.admit(black_box("decode"), shapes.next().unwrap()).unwrap())
    });
    group.bench_function("lookup and a locked set", |b| {
        b.iter(|| {
            let bucket = plan.lookup(black_box("decode"), shapes.next().unwrap()).unwrap();
            warmed.read().unwrap().contains(&bucket)
        })
    });
}

fn padding(criterion: &mut Criterion) {
    for (rows, batch, width) in [(3, 4, 128), (9, 256, 128), (200, 256, 1024)] {
        let rows = vec![vec![7i32; width * 3 / 4]; rows];
        let mut buffer = vec![0; batch * width];
        let mut group =
            criterion.benchmark_group(format!("{} rows to {batch}x{width}", rows.len()));
        group.bench_function("pad_rows", |b| {
            b.iter(|| _ = black_box(pad_rows(&mut buffer, &rows, batch as u64, width as u64, -1)))
        });
        group.bench_function("pad_tokens", |b| {
            b.iter(|| _ = black_box(pad_tokens(&mut buffer, &rows, (batch * width) as u64, -1)))
        });
        group.bench_function("a new vector for each row", |b| {
            b.iter(|| {
                let mut padded = rows.clone();
                padded.iter_mut().for_each(|row| row.resize(width, -1));
                padded.resize(batch, vec![-1; width]);
                padded.concat()
            })
        });
    }
}

fn bookkeeping(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("each step");
    let (mut recorder, mut shapes) = (Recorder::new(gaudi()), decode_shapes());
    group.bench_function("record a shape", |b| {
        b.iter(|| recorder.record(black_box("decode"), shapes.next().unwrap()).unwrap())
    });
    let mut counts = HashMap::<(&str, Shape), u64>::new();
    group.bench_function("count a shape in a HashMap", |b| {
        b.iter(|| *counts.entry((black_box("decode"), shapes.next().unwrap())).or_default() += 1)
    });
    let requests = [Scheduled { computed: 400, tokens: 1, drafts: 0 }; 256];
    group.bench_function("composition of 256 requests", |b| {
        b.iter(|| Composition::of(black_box(&requests).iter().copied()))
    });
    let timeline = Timeline::new("bench");
    group.bench_function("span", |b| b.iter(|| drop(timeline.span("engine", "step"))));
}

criterion_group!(benches, guard, padding, bookkeeping);
criterion_main!(benches);
