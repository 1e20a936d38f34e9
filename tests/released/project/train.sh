# Each trial beats the last, but for trials 2 and 4, which end only if they are stopped.
i=$TUNELINE_TASK_INDEX
echo "got $*"
case $i in 2 | 4) loss=99 ;; *) loss=$((20 - i)) ;; esac
cat "$TUNELINE_CHECKPOINT_DIR/state" 2>/dev/null
if [ "$i" = 3 ] && [ -n "$WRITING" ]; then
  echo "from the checkpoint" >"$TUNELINE_CHECKPOINT_DIR/state"
  echo held
  sleep 600
fi
for step in 3 2 1; do echo "loss=$loss.$step"; done
[ $loss != 99 ] || sleep 600
