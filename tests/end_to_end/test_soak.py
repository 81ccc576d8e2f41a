from tests.support.soak import Soak


def test_short_soak_preserves_invariants(nonet):
    soak = Soak(nonet, panes=3, seed=1)
    for step in soak.rare_steps:
        for _ in range(30):
            soak.run_step()
        soak.run_step(step)
    soak.check_invariants()
