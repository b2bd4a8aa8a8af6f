description: Asks again a second after each reply, until one says that the work is done
start: ask
states:
  ask:
    type: tool_task
    tool: http_request
    params: { url: "${params.payload.url}" }
    storeAs: reply
    on: { success: check }
  check:
    type: condition_task
    transitions:
      - { if: state.reply.json.done, to: done }
      - else: pause
  pause: { type: timer_task, duration: 1s, on: { fired: ask } }
  done: { type: terminal }
