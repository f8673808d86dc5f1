# A run that logs as many kinds of event as it can with nobody there.
replies:
  - error: {code: TRANSIENT, message: The server is busy.}
  - think: Each tool once.
    say: Let me look.
    cell: |
      await write('notes.txt', 'Ebb at six.')
      await todo_write([{'content': 'Sound the channel', 'status': 'in_progress'}])
      await create_goal('Try every tool', 3)
      await update_goal('blocked', 'The tide is out.')
      await llm_query('Name a harbour.')
      await rlm('spawn', 'Count the herons.')
      while (await agent_list())[0]['status'] != 'idle':
          await asyncio.sleep(0.01)
      await read('absent.txt')
  - cell: print('ipsum ' * 300); await compact()
  - {say: I shall, cut: true}
  - say: Done.
  - say: The child's answer came late.
agents: [{when: herons, replies: [{say: Seven.}]}]
query: [{say: Sker}]
compaction: [{say: Notes were written.}]
