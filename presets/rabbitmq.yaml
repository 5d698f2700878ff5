summary: Has its quorum queues' replicas moved to the other nodes, and then leaves the cluster.
run-against: RabbitMQ 4.2.5
needs:
  - that: rabbitmqctl is on PATH, and reaches the node with the container's variables and the cookie in one of its volumes.
    for: [drained-when, on-seal]
  - that: The node has no durable classic queue and no replica of a stream. Those are not moved, so the pod stays until they are gone.
  - that: The nodes that stay are enough for each quorum queue. If no other node lacks a replica, the queue gets one fewer.
keys:
  delay: 0s
  # A deleted pod comes back to its claim, and when all are deleted at once there is nowhere to move anything.
  delete-grace: 0s
  # Otherwise a replica could be moved to a node that is leaving too.
  max-draining: "1"
  # Any node takes messages for any queue.
  ingest-ports: none
  # A new queue can be placed here at any time, so it is the check that moves them. The answer is how many are left,
  # which a node that is starting, or has been sealed, counts on its disk.
  # Raft commits each change only with a majority of the new members, so those then have every confirmed message.
  drained-when: |
    - exec:
        - rabbitmqctl
        - eval
        - |
          Nodes = fun(Q) -> maps:get(nodes, amqqueue:get_type_state(Q), [amqqueue:qnode(Q)]) end,
          Here = fun() ->
            [Q || Q <- rabbit_amqqueue:list(), amqqueue:is_durable(Q), amqqueue:get_exclusive_owner(Q) == none,
                  lists:member(node(), Nodes(Q))]
          end,
          Move = fun(Q) ->
            {resource, Host, queue, Name} = amqqueue:get_name(Q),
            Added = case rabbit_nodes:list_serving() -- Nodes(Q) of
              [] -> ok;
              Spare -> rabbit_quorum_queue:add_member(Host, Name, lists:nth(rand:uniform(length(Spare)), Spare), voter, 30000)
            end,
            Added == ok andalso rabbit_quorum_queue:delete_member(Host, Name, node())
          end,
          case rabbit:is_running() of
            true ->
              lists:foreach(Move, [Q || Q <- Here(), amqqueue:get_type(Q) == rabbit_quorum_queue]),
              length(Here());
            false ->
              Places = ["quorum/*/*/config", "stream/*", "msg_stores/vhosts/*/queues/*"],
              length([File || Place <- Places, File <- filelib:wildcard(Place, rabbit:data_dir())])
          end.
      expect: json == 0
      timeout: 10m
      after-prepare: true
  # Otherwise the others would count it for the majority that their metadata needs.
  on-seal: |
    - exec: [rabbitmqctl, stop_app]
    - exec: [rabbitmqctl, reset]
