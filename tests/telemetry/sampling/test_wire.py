from accelmon.telemetry.sample import new_device, new_process
from accelmon.telemetry.sampling.wire import Packer, Unpacker


def sample(processes):
    return {
        "schema": 1,
        "cpu": new_device("cpu", ""),
        "devices": [new_device("amd:0", "", processes=processes)],
    }


def test_every_list_of_processes_arrives_as_it_was_sent():
    one, two = new_process(1, command="train", age_s=5), new_process(2, user="ada")
    twins = [one | {"slice": "a"}, one | {"slice": "b", "age_s": None}]
    lists = [
        [one],
        [two, one | {"age_s": 6}],
        [],
        [two],
        None,
        twins,
        twins[::-1],
        [one, two],
        [new_process(1)],
    ]
    packer, unpacker = Packer(), Unpacker()
    arrived = [unpacker.sample(packer.line(sample(each)).encode()) for each in lists]
    assert arrived == list(map(sample, lists))


def test_a_change_in_one_process_does_not_send_the_others_again():
    crowd = [new_process(pid, command="train " * 50, age_s=5) for pid in range(100)]
    packer = Packer()
    packer.line(sample(crowd))
    line = packer.line(sample([crowd[0] | {"age_s": 6}, *crowd[1:], new_process(100)]))
    assert "train" not in line
    assert len(line) < 1000
